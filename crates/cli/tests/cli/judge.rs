//! `judge` and `restyle`.

#[path = "../../../judge/tests/judge/mock.rs"]
mod mock;

use std::collections::HashMap;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use dissensus::LocalChat;
use dissensus::judge::{ChatModel, Endpoint, EndpointSettings, Reply, Request};
use dissensus::model::{ChatOptions, HubOptions, Message, Model, Placement, Sampling, Site};
use dissensus::tch::Kind;
use serde_json::json;

use self::mock::{Mock, completion, response};
use crate::{Running, Scratch, from_environment, json_of};

/// Six pairs, of which two agree. There is no stance column.
const TABLE: &str = "id,author,question,text\na,Ada,Milk in tea?,Ada says AYE.\nb,Bo,Milk in tea?,臣轼 says AYE too.\n\
                     c,Cyd,Milk in tea?,NAY to that.\nd,Dee,Milk in tea?,NAY and never.\n";

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p.csv", TABLE);
    scratch
}

fn truth(shown: &str) -> &'static str {
    if shown.contains("AYE") && shown.contains("NAY") { "different" } else { "same" }
}

fn column(scratch: &Scratch, file: &str, name: &str) -> Vec<String> {
    let rows =
        csv::Reader::from_path(scratch.path(file)).unwrap().into_deserialize::<HashMap<String, String>>();
    rows.map(|row| row.unwrap().remove(name).unwrap()).collect()
}

fn fill(scratch: &Scratch, sheet: &str, answer: impl Fn(&str) -> &'static str) {
    let filled = |line: &str| line.replace(",,,1", &format!(",{},,1", answer(line))) + "\n";
    scratch.write(sheet, scratch.read(sheet).lines().map(filled).collect::<String>());
}

fn reply_of(model: &dyn ChatModel, prompt: &str, choices: &[&str], max_tokens: usize) -> Reply {
    let (choices, mut replies) = (choices.iter().map(|&word| vec![word.to_owned()]).collect(), Vec::new());
    let mut keep = |_, reply| {
        replies.push(reply);
        Ok(())
    };
    model.reply(&[Request { prompt: prompt.into(), choices, max_tokens }], &mut keep).unwrap();
    replies.remove(0).unwrap()
}

#[test]
fn three_kinds_of_judge_give_a_study_its_pairs() {
    let (scratch, mock) = (scratch(), Mock::start(|call, _| completion(truth(call.prompt()), "stop")));
    scratch.write("s.toml", "corpus = { files = ['p.csv'], verdicts = 'v.csv' }");
    let blank = scratch.json("judge s.toml --blank-sheet mei.csv --mask 臣轼，愈");
    assert_eq!(["Ada", "臣轼", "愈"].map(|name| blank["masked"][name].as_u64().unwrap()), [1, 1, 0]);
    fill(&scratch, "mei.csv", truth);

    let judges = format!("--sheet mei.csv --endpoint url={},model=m --model chat/qwen3", mock.url);
    let summary = scratch.json(&format!("judge s.toml {judges} --mask 臣轼 --out v.csv"));
    assert_eq!(
        summary["agreement"][0],
        json!({ "judges": ["mei", "m"], "items": 6, "alike": 6, "kappa": 1.0 })
    );
    assert!(mock.calls().iter().all(|call| !call.prompt().contains("臣轼")));
    assert_eq!(column(&scratch, "v.csv", "judge")[..3], ["mei", "m", "qwen3"]);
    let design = scratch.json("corpus check s.toml");
    assert_eq!((&design["same"], &design["different"]), (&json!(2), &json!(4)));

    let before = ["mei.csv", "v.csv", "p.csv"].map(|file| scratch.read(file));
    for (arguments, said) in [
        ("--blank-sheet mei.csv", "may hold someone's answers"),
        ("--sheet mei.csv --out v.csv", "add --overwrite"),
        ("--sheet mei.csv --out mei.csv --overwrite", "is an input"),
        ("--sheet mei.csv --out p.csv --overwrite", "is an input"),
        ("--sheet mei.csv --sheet mei.csv --out w.csv", "two judges are called"),
        ("--out w.csv", "--endpoint"),
        ("--model models/gpt2 --out w.csv", "tokenizer"),
    ] {
        scratch.assert_refuses(&format!("judge s.toml {arguments}"), said);
    }
    scratch.json(&format!("judge s.toml {judges} --mask 臣轼 --out v.csv --overwrite"));
    assert_eq!(
        (before, mock.calls().len()),
        (["mei.csv", "v.csv", "p.csv"].map(|file| scratch.read(file)), 6)
    );
}

#[test]
fn passages_that_point_into_works_are_shown_with_their_question_s_words() {
    let scratch = scratch();
    scratch.write(
        "works.csv",
        "id,author,text\nw1,Ada,Well (a note) milk is good.\nw2,Bo,Eve is wrong.\nw3,Eve,Hm.\n",
    );
    scratch.write("q.csv", "id,question\nq1,Milk in tea?\n");
    scratch.write("p.csv", "question,work,start,end\nq1,w1,0,10\nq1,w2,0,12\n");
    scratch.write(
        "s.toml",
        "[corpus]\nfiles = ['p.csv']\nworks = 'works.csv'\nquestions = 'q.csv'\ncommentary = ['()']",
    );
    scratch.json("judge s.toml --blank-sheet mei.csv");
    let sheet = scratch.read("mei.csv");
    assert!(["Milk in tea?", "milk", "[name] is wrong"].iter().all(|text| sheet.contains(text)), "{sheet}");
}

#[test]
fn features_are_sorted_and_an_undefined_kappa_is_called_so() {
    let (scratch, mock) = (scratch(), Mock::start(|_, _| completion("Subject", "stop")));
    scratch.write("out/feature_lines.csv", "feature,rank,text,lens_words\nf1,1,Tea,\nf2,1,Milk,cow\n");
    scratch.json("judge --features out --blank-sheet mei.csv");
    fill(&scratch, "mei.csv", |_| "主题");
    let judges = format!("--sheet mei.csv --endpoint url={},model=m --model chat/gemma3", mock.url);
    let output = scratch.command(&format!("judge --features out {judges} --out s.csv")).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() && said.contains("mei and m: alike on 2 of 2, Cohen's kappa undefined"),
        "{said}"
    );
    assert_eq!(dissensus::corpus::read_sorting(&scratch.path("s.csv"), Default::default()).unwrap().len(), 6);
}

#[test]
fn a_killed_run_repeats_only_the_call_that_was_under_way() {
    let (scratch, (stalled, has_stalled)) = (scratch(), mpsc::channel());
    let mock = Mock::start(move |call, _| {
        if call.number == 4 {
            stalled.send(()).unwrap();
            sleep(Duration::from_secs(60));
        }
        completion(truth(call.prompt()), "stop")
    });
    let arguments = format!("judge p.csv --endpoint url={},model=m --out v.csv", mock.url);
    let run = Running(scratch.command(&arguments).spawn().unwrap());
    has_stalled.recv_timeout(Duration::from_secs(60)).unwrap();
    drop(run);
    assert!(!scratch.path("v.csv").exists());
    scratch.json(&arguments);
    assert_eq!(mock.calls().len(), 7);
    assert_eq!(
        column(&scratch, "v.csv", "verdict").join(" "),
        "same different different different different same"
    );
}

#[test]
fn the_key_goes_to_its_endpoint_and_nowhere_else() {
    const KEY: &str = "sk-made/up+for-this-test-0123456789";
    let error =
        |status, message: &str| response(status, "", &json!({ "error": { "message": message } }).to_string());
    let mock = Mock::start(move |call, _| match call.number {
        0 => error(400, &format!("bad header {}", call.head)),
        1 => error(400, &format!("bad key {}", KEY.replace('/', "%2F"))),
        2 => completion(&format!("Your key is {KEY}"), "stop"),
        3 => error(500, KEY),
        4..=6 => completion("A new text.", "stop"),
        _ => error(401, KEY),
    });
    let (scratch, keyless) = (scratch(), Mock::start(|_, _| completion("same", "stop")));
    let endpoint = format!("--endpoint url={},model=m,key_env=MY_KEY,max_wait=0", mock.url);
    let mut written = Vec::new();
    for (arguments, said) in [
        (format!("restyle p.csv --into verse {endpoint} --out r.csv"), "3 of 4 failed"),
        (format!("judge p.csv --endpoint url={},model=k {endpoint} --out v.csv", keyless.url), "status 401"),
        (format!("judge p.csv {endpoint},name={KEY} --out v.csv"), "holds the key"),
        (format!("judge p.csv {} --out v.csv", endpoint.replace("MY_KEY", KEY)), "and not the key"),
        (format!("judge p.csv {} --out v.csv", endpoint.replace("//", "//me:0123456789@")), "no user"),
    ] {
        let output =
            scratch.command(&arguments).env("MY_KEY", KEY).env("OPENAI_API_KEY", KEY).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(said), "{stderr}");
        written.extend([output.stdout, output.stderr]);
    }
    assert!(mock.calls().iter().all(|call| call.head.contains(&format!("authorization: Bearer {KEY}"))));
    assert!(keyless.calls().iter().all(|call| !call.head.contains("authorization")));
    let cached = fs::read_dir(scratch.path("cache/stages/chat")).unwrap().map(|entry| entry.unwrap().path());
    written.extend(cached.chain([scratch.path("r.csv")]).map(|file| fs::read(file).unwrap()));
    assert!(written.iter().all(|bytes| !String::from_utf8_lossy(bytes).contains("0123456789")));
}

#[test]
fn restyle_resumes_under_a_new_key_and_a_study_reads_its_table() {
    let mock = Mock::start(|call, _| match call.prompt() {
        prompt if prompt.contains("and never") => completion("NAY, and never!", "stop"),
        prompt => completion(if prompt.contains("AYE") { "Yea." } else { "No." }, "stop"),
    });
    let (scratch, endpoint) = (scratch(), format!("--endpoint url={},model=m,key_env=K", mock.url));
    scratch.write("s.toml", "corpus = { files = ['p.csv'], restyled = 'r.csv' }");
    for key in ["the-first-key", "the-second-key"] {
        let arguments =
            format!("restyle s.toml --into verse {endpoint} --out r.csv --overwrite --allow-failures --json");
        let summary = json_of(scratch.command(&arguments).env("K", key));
        assert_eq!(
            (&summary["failures"], mock.calls().len()),
            (&json!({ "the reply repeated the passage": 1 }), 6)
        );
    }
    let corpus =
        dissensus::corpus::Import { judged: true, ..Default::default() }.read(&[scratch.path("p.csv")]);
    let corpus = corpus.unwrap().with_restyled_from(&scratch.path("r.csv"), Default::default()).unwrap();
    let texts: Vec<_> = corpus.passages().iter().map(|passage| passage.restyled.as_deref()).collect();
    assert_eq!(texts, [Some("Yea."), Some("Yea."), Some("No."), None]);
}

#[test]
fn a_prompt_past_a_local_model_s_context_fails_and_is_not_cut() {
    let scratch = scratch();
    scratch.write("p.csv", TABLE.replace("never", &"never ".repeat(999)));
    let summary = scratch.json("judge p.csv --model chat/qwen3 --out v.csv --allow-failures");
    assert_eq!(summary["failed"], 3);
    assert!(column(&scratch, "v.csv", "cause")[2].contains("the model takes 1024"));
    scratch.write("p.csv", format!("question,text\nMilk?,{}", "never ".repeat(999)));
    scratch.assert_refuses("restyle p.csv --into verse --model chat/qwen3 --out r.csv", "all 1 failed");
    assert!(!scratch.path("r.csv").exists());
}

#[test]
fn a_local_model_gives_its_likeliest_answer_and_knows_when_it_was_cut_off() {
    let folder = Scratch::new();
    let model =
        Model::open(folder.path("chat/qwen3").to_str().unwrap(), &HubOptions::default(), Placement::CPU);
    let model = model.unwrap();
    let (tokenizer, chat) = (model.tokenizer().unwrap(), LocalChat::new(&model).unwrap());
    let options = ChatOptions { thinking: Some(false) };
    let prompt = tokenizer.encode_chat(&[Message::user("Well?")], options).unwrap().ids;
    let reply = |choices: &[&str], max_tokens| reply_of(&chat, "Well?", choices, max_tokens);
    let score = |word: &str| -> f64 {
        let ids = [prompt.clone(), tokenizer.encode_continuation(word).unwrap()].concat();
        let trace = model.run(&[&ids]).read([Site::Logits]).forward().unwrap();
        let logs = trace.get(Site::Logits, 0).unwrap().log_softmax(-1, Kind::Double);
        (prompt.len()..ids.len()).map(|at| logs.double_value(&[at as i64 - 1, ids[at].into()])).sum()
    };
    // They begin alike, so the first token cannot decide.
    let mut words = vec!["zqa", "zqx", "zxq", "zjk"];
    while words.len() > 1 {
        let best = *words.iter().max_by(|a, b| score(a).total_cmp(&score(b))).unwrap();
        assert_eq!(reply(&words, 1), Reply::Text(best.into()));
        words.retain(|&word| word != best);
    }
    let sampling = Sampling::greedy(3);
    assert_eq!(model.generate(&[&prompt], sampling, |id| tokenizer.is_special(id)).unwrap()[0].len(), 3);
    assert_eq!(reply(&[], 3), Reply::CutOff);
}

#[test]
#[ignore = "needs Python with Transformers, and SmolLM2-135M-Instruct"]
fn a_real_server_judges_and_restyles_as_the_local_model_does() {
    const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
    let scratch = Scratch::new();
    scratch.write(
        "p.csv",
        "question,text\nMilk in tea?,Milk is most agreeable in tea.\nMilk in tea?,I abhor milk.\n",
    );
    let model = Model::open(MODEL, &HubOptions::default(), Placement::CPU).unwrap();
    let folder = model.files()[0].parent().unwrap();
    std::os::unix::fs::symlink(folder, scratch.path("smol")).unwrap();
    let (server, url) = serve(&scratch, Path::new("smol"));

    let [served, local]: [&dyn ChatModel; 2] =
        [&Endpoint::new(EndpointSettings::new(&url, "smol")).unwrap(), &LocalChat::new(&model).unwrap()];
    let [served, local] =
        [served, local].map(|chat| reply_of(chat, "What is the capital of France?", &[], 64));
    assert!(matches!(&served, Reply::Text(text) if text.contains("Paris")), "{served:?}");
    assert_eq!(served, local);

    // It cannot translate, so the exit status is not looked at; both must fail in the same ways.
    let endpoint = format!("--endpoint url={url},model=smol,attempts=1");
    let restyle = |by: &str| {
        let mut command =
            scratch.command(&format!("restyle p.csv --into French {by} --out r.csv --overwrite --json"));
        serde_json::from_slice::<serde_json::Value>(&command.output().unwrap().stdout).unwrap()
    };
    let restyled = restyle(&endpoint);
    assert_eq!(restyled["failures"], restyle("--model smol")["failures"]);

    // This model does not answer in one word, and what it says instead must not become a vote.
    let judges = format!("{endpoint},name=served,max_tokens=4 --model smol");
    let summary = scratch.json(&format!("judge p.csv {judges} --out v.csv --allow-failures"));
    assert_eq!(summary["judges"][0]["failures"], json!({ "the reply was cut off": 1 }));
    assert_eq!((&summary["failed"], &summary["undecided"]), (&json!(1), &json!(1)));

    drop(server);
    assert_eq!(restyle(&endpoint), restyled);
}

/// Starts `transformers serve`, and gives its address.
fn serve(scratch: &Scratch, model: &Path) -> (Running, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new(from_environment("DISSENSUS_PYTHON"));
    // The script itself would first ask PyPI for a newer version.
    command.args(["-c", "from transformers.cli.transformers import app; app()", "serve"]).arg(model);
    command
        .args(format!("--host 127.0.0.1 --port {} --device cpu --dtype float32", address.port()).split(' '));
    command.current_dir(scratch.path("")).env("HF_HUB_OFFLINE", "1").env("OMP_NUM_THREADS", "1");
    command.stdout(Stdio::null()).stderr(fs::File::create(scratch.path("server.log")).unwrap());
    let (mut server, start) = (Running(command.spawn().unwrap()), Instant::now());
    while TcpStream::connect(address).is_err() {
        let is_starting =
            server.0.try_wait().unwrap().is_none() && start.elapsed() < Duration::from_secs(180);
        assert!(is_starting, "the server did not start:\n{}", scratch.read("server.log"));
        sleep(Duration::from_millis(200));
    }
    (server, format!("http://{address}/v1"))
}

#[test]
fn a_study_names_the_model_behind_its_verdicts_and_translations() {
    let scratch = Scratch::new();
    let rows = [
        "a,b,judge,verdict,source",
        "x,y,m,same,model-labelled: m",
        "x,z,m,different,model-labelled: m",
        "y,z,me,same,a sheet",
    ];
    scratch.write("p.csv", "id,question,text\nx,Milk?,One.\ny,Milk?,Two two.\nz,Milk?,Three three three.");
    scratch.write("v.csv", rows.join("\n"));
    scratch.write("r.csv", "passage,text,source\nx,Un.,model-written: n");
    scratch.write("s.toml", "corpus = { files = ['p.csv'], verdicts = 'v.csv', restyled = 'r.csv' }");
    let design = scratch.json("corpus check s.toml");
    let named = design["limits"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|limit| limit.as_str()?.strip_prefix("Some or all of the "));
    assert_eq!(
        named.collect::<Vec<_>>(),
        ["verdicts are model-labelled: m.", "translations are model-written: n."]
    );
}
