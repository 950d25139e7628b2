//! The viewer in a browser: nothing that a reader does there loses work.

use serde_json::json;

use super::serve::{Server, endless};
use crate::chromium::Tab;
use crate::{HOSTILE, Scratch};

const STATUS: &str = "document.querySelector('#status').textContent";

fn run(tab: &mut Tab, prompt: &str) {
    tab.value("document.querySelector('#prompt').value = ''");
    tab.type_into("#prompt", prompt);
    tab.click("#run");
}

fn wait_until_whole(tab: &mut Tab, prompt: &str) {
    tab.wait(&format!("viewer.trace?.prompt === {prompt:?} && live.shown && !live.isBusy"));
}

fn pin(tab: &mut Tab, word: &str) {
    tab.value(&format!("document.querySelector('#word').value = {word:?}"));
    tab.click("#pin button");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn a_run_outlasts_a_reload_back_and_a_restart_and_is_saved_without_its_server() {
    let (scratch, _) = super::with_pair();
    scratch.json("dict train --model chat/qwen3 --text t.csv --layers 1 --features 300 --k 4 --batch 256 --epochs 1 --out d");
    let flags = "--model chat/qwen3 --pair pair --dict d/blocks.1 --text t.csv --max-tokens 20";
    let (server, prompt) = (Server::start(&scratch, flags), format!("3a {HOSTILE}"));
    let mut tab = Tab::open(&scratch, &server.url());
    run(&mut tab, &prompt);
    wait_until_whole(&mut tab, &prompt);
    assert!(tab.text("#transcript").contains(HOSTILE) && tab.value("document.activeElement.id") == "prompt");

    tab.value("document.activeElement.blur()");
    tab.click("#transcript span:nth-child(6)");
    (0..2).for_each(|_| tab.press("ArrowRight"));
    pin(&mut tab, "Q");
    let check = |tab: &mut Tab| {
        tab.wait("document.querySelector('.description') && document.querySelector('.strength')");
        assert_eq!(tab.text("#so-far"), "<|im_start|>user\n3a");
        assert!(tab.text("#place").starts_with("The output of block 1 at position 7, after consuming a"));
        assert!(tab.text(".description").ends_with(" Rosa<i>") && tab.text(".description mark") == "Rosa");
        assert!(
            tab.text(".score").contains("other position")
                && tab.text("#verbalizer").contains("not a transcript")
        );
        assert!(tab.text("#features summary").contains('“') && tab.text("#finding").contains("“q”"));
        let counts =
            "['img, i', '#lens tr', '.strength'].map((own) => document.querySelectorAll(own).length)";
        assert_eq!(tab.value(counts), json!([0, 3, 3]));
        assert_eq!(tab.value("document.documentElement.scrollWidth <= innerWidth"), true);
    };
    check(&mut tab);
    tab.wait("location.hash.endsWith('token=7&pin=q')");
    tab.reload();
    check(&mut tab);

    run(&mut tab, "   ");
    tab.wait(&format!("{STATUS}.includes('empty') && !document.querySelector('#save').hidden"));
    run(&mut tab, "苗 3z");
    wait_until_whole(&mut tab, "苗 3z");
    tab.click("#transcript span:nth-child(7)");
    assert!(tab.text("#place").contains("part of 苗") && !tab.text("#lens").contains('◌'));
    tab.value("history.back()");
    wait_until_whole(&mut tab, &prompt);
    check(&mut tab);

    drop(server);
    let (server, saved) = (Server::start(&scratch, flags), scratch.path("saved/trace.html"));
    tab.download("#save", &saved);
    tab.go(&format!("file://{}", saved.display()));
    check(&mut tab);
    assert_eq!(
        tab.value("[document.querySelector('#ask'), performance.getEntriesByType('resource').length]"),
        json!([null, 0])
    );
    pin(&mut tab, "absent");
    tab.wait("document.querySelector('#finding').textContent.includes('does not hold')");

    tab.go(&server.url());
    tab.wait("document.querySelectorAll('#runs a').length === 2");
    tab.click("#runs li:last-child a");
    wait_until_whole(&mut tab, &prompt);
    pin(&mut tab, "%");
    tab.wait("document.querySelector('.strength') && document.querySelector('#finding').textContent.includes('“%”')");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn a_reply_goes_on_through_a_reload_with_its_words_and_can_be_stopped() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, endless(&scratch));
    let mut tab = Tab::open(&scratch, &server.url());
    run(&mut tab, "Hi");
    let is_streaming =
        format!("{STATUS} === 'Generating…' && viewer.chosen > 8 && document.querySelector('#lens td')");
    tab.wait(&is_streaming);
    tab.reload();
    tab.wait(&is_streaming);
    tab.click("#stop");
    tab.wait(&format!("{STATUS} === 'The reply was stopped.'"));
    let hidden = "['save', 'verbalizer', 'features'].map((id) => document.getElementById(id).hidden)";
    assert_eq!(tab.value(hidden), json!([false, true, true]));
    assert_eq!(tab.value("viewer.trace.tokens.length < 8000 && viewer.trace.words.length > 0"), true);
}
