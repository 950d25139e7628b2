//! `lens fit`, `merge` and `read`, and the lens in a study.

use dissensus::tch::Tensor;
use serde_json::{Value, json};

use crate::chromium::seen_in_chromium;
use crate::{HOSTILE, Scratch, in_checkout, tensor};

/// The oracle's prompts for a tiny model, one in each of `a.jsonl` and `b.jsonl`, and both in `p.jsonl`.
fn with_oracle() -> Scratch {
    let scratch = Scratch::new();
    let oracle = in_checkout("fixtures/lenses/brute/gemma3.safetensors");
    scratch.write("oracle.safetensors", std::fs::read(oracle).unwrap());
    let [a, b] = ["ids.0", "ids.1"].map(|name| {
        json!({"ids": Vec::<i64>::try_from(tensor(&scratch, "oracle.safetensors", name)).unwrap()})
            .to_string()
    });
    scratch.write("p.jsonl", format!("{a}\n{{\"ids\": [1, 2]}}\n{b}"));
    scratch.write("a.jsonl", a);
    scratch.write("b.jsonl", b);
    scratch
}

#[test]
fn a_fit_and_a_merge_of_parts_match_brute_force_and_read_the_oracles_words() {
    let scratch = with_oracle();
    let fitted = scratch.json("lens fit --model models/gemma3 --prompts p.jsonl --out whole.safetensors");
    assert_eq!(
        [&fitted["prompts"], &fitted["too_short"], &fitted["layers"]],
        [&json!(2), &json!(1), &json!([0, 1, 2, 3, 4])]
    );
    scratch.json("lens fit --model models/gemma3 --prompts a.jsonl --layers 1,3-4 --out a.pt");
    scratch.json("lens fit --model models/gemma3 --prompts b.jsonl --layers 1,3-4 --out b.safetensors");
    scratch.json("lens merge a.pt b.safetensors --out merged.safetensors");
    for file in ["whole.safetensors", "merged.safetensors"] {
        assert!(tensor(&scratch, file, "J.1").allclose(
            &tensor(&scratch, "oracle.safetensors", "J.1"),
            1e-4,
            1e-4,
            false
        ));
    }

    let read = scratch.json(
        "lens read --model models/gemma3 --lens merged.safetensors --prompts a.jsonl --top 3 --word id:7",
    );
    assert_eq!(read["layers"], json!([1, 3, 4, 5]));
    let logits: Tensor = tensor(&scratch, "oracle.safetensors", "logits.3").get(-1);
    assert_eq!(read["top"][0][25][1], json!(Vec::<i64>::try_from(logits.topk(3, 0, true, true).1).unwrap()));
    assert_eq!(read["ranks"][0][25][1][0], logits.gt_tensor(&logits.get(7)).sum(None).int64_value(&[]));
    let steered = scratch.json(
        "lens read --model models/gemma3 --lens a.pt --prompts a.jsonl --steer id:7 --at 3 --strength 9",
    );
    assert_eq!(steered["top"][0][25][1][0], 7);

    let before = std::fs::read(scratch.path("a.pt")).unwrap();
    scratch.write("short.jsonl", "{\"ids\": [1, 2]}");
    scratch.write("bad.jsonl", format!("{}\n{}", scratch.read("a.jsonl"), json!({"ids": vec![999; 20]})));
    for (arguments, cause) in [
        ("merge a.pt whole.safetensors --out x.pt", "layers differ"),
        ("merge a.pt b.safetensors --out a.pt", "would be overwritten"),
        ("fit --model models/gemma3 --prompts short.jsonl --out a.pt", "no prompt has the 18 tokens"),
        ("fit --model models/gemma3 --prompts bad.jsonl --out a.pt", "line 2"),
        ("fit --model models/gemma3 --prompts a.jsonl --layers 5 --out a.pt", "not before the target"),
        ("fit --model models/gemma3 --prompts a.jsonl --out lens.npz", "ends in .safetensors or .pt"),
        ("read --model models/gemma2 --lens a.pt --prompts a.jsonl", "does not fit"),
        ("read --model models/gemma3 --lens a.pt --prompts a.jsonl --layers 2", "no matrix for block 2"),
        ("read --model models/gemma3 --lens a.pt --prompts a.jsonl --out a.pt", "would be overwritten"),
        ("read --model models/gemma3 --prompts a.jsonl --steer id:7", "--at"),
        ("read --model chat/qwen3 --prompts a.jsonl --word 青苗", "not one token"),
    ] {
        scratch.assert_refuses(&format!("lens {arguments}"), cause);
    }
    assert_eq!(std::fs::read(scratch.path("a.pt")).unwrap(), before);
}

fn with_page() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "p.jsonl",
        format!("{}\n{}", json!({"text": format!("青苗法{HOSTILE}")}), json!({"text": "ab"})),
    );
    scratch.json("lens fit --model chat/qwen3 --prompts p.jsonl --layers 1 --out l.pt");
    scratch.json("lens read --model chat/qwen3 --lens l.pt --prompts p.jsonl --word a --out grid.html");
    scratch
}

#[test]
fn the_page_holds_whole_characters_and_no_markup_of_the_prompts() {
    let page = with_page().read("grid.html");
    assert!(
        page.contains(r#"["青",3],["苗",3],["法",3]"#)
            && !page.contains(['\u{fffd}'])
            && !page.contains("<img")
    );
}

const READER: &str = r##"
const textsOf = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
const set = (name, value) => { controls[name].value = value; controls[name].dispatchEvent(new Event("input")); };
const seen = { text: textsOf("thead th").slice(1).join(""), rows: textsOf("tbody th"), missing: textsOf(".missing"), images: document.images.length };
seen.ranks = textsOf("tbody tr:nth-child(2) small").map(Number);
document.querySelector('[data-at="4"]').click();
document.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
Object.assign(seen, { place: place.textContent, top: [...words.querySelectorAll("button")].map((button) => Number(button.title.slice(6))) });
words.querySelector("button").click();
seen.pinnedRank = textsOf(".chosen small");
set("view", 1);
seen.baseline = Number(words.querySelector("button").title.slice(6));
set("prompt", 1);
seen.second = textsOf("thead th").slice(1).join("");
"##;

#[test]
#[ignore = "needs chromium on the PATH"]
fn the_grid_works_in_chromium() {
    let scratch = with_page();
    let seen = seen_in_chromium(&scratch, "grid.html", READER);
    let read = scratch.json("lens read --model chat/qwen3 --lens l.pt --prompts p.jsonl --word a");
    let baseline = scratch.json("lens read --model chat/qwen3 --prompts p.jsonl --layers 1");
    let ranks: Value =
        read["ranks"][0].as_array().unwrap().iter().map(|at| at[0][0].as_u64().unwrap() + 1).collect();
    let expected = json!({
        "text": format!("青苗法{}", HOSTILE.replace(' ', "·")),
        "rows": ["0", "1", "2"],
        "missing": ["missing"],
        "images": 0,
        "ranks": ranks,
        "place": "Block 1, position 3",
        "top": read["top"][0][3][0],
        "pinnedRank": ["1"],
        "baseline": baseline["top"][0][3][0][0],
        "second": "ab",
    });
    assert_eq!(seen, expected);
}

#[test]
fn a_study_fits_its_lens_once_and_shows_what_is_missing() {
    let scratch = Scratch::new();
    let study = "model = 'chat/gemma3'\ncorpus.files = ['t.csv']\nprompts = { yes = ['a'], no = ['b'] }\n";
    scratch.write("s.toml", format!("{study}[lens]\nfrom_layer = 1\nfit.max_prompts = 3"));
    let results = scratch.json("study s.toml --out out");
    let lens = &results["lens"];
    assert_eq!(
        (&lens["lens"]["layers"], &lens["lens"]["prompts"], lens["gate"].as_array().unwrap().len()),
        (&json!([1, 2]), &json!(3), 8)
    );
    let page = scratch.read("out/report.html");
    assert!(
        page.contains("block 0 is missing. It is rough: it was fitted on 3 prompts")
            && page.contains("<td class=\"missing\"")
    );
    assert!(scratch.read("out/pairs.csv").lines().next().unwrap().contains("lens_forced_2"));

    // At the last block and the reply's position, the lens is the model's own answer.
    let side = &lens["grid"]["sides"][0];
    let at_reply = &side["columns"].as_array().unwrap().last().unwrap()["probabilities"][1];
    let rows = csv::Reader::from_path(scratch.path("out/passages-read.csv")).unwrap().into_records();
    let row = rows
        .map(Result::unwrap)
        .find(|row| row[0] == *lens["grid"]["passages"][0].as_str().unwrap())
        .unwrap();
    assert!(side["spellings"][0].as_array().unwrap().contains(&json!("A")));
    assert!(
        at_reply[0].as_f64().unwrap() > row[8].parse::<f64>().unwrap()
            && at_reply[1].as_f64().unwrap() > row[9].parse::<f64>().unwrap()
    );

    let cached = std::fs::read_dir(scratch.path("cache/lenses")).unwrap().next().unwrap().unwrap().path();
    scratch.write("named.toml", format!("{study}lens.source = 'mine.safetensors'"));
    std::fs::copy(cached, scratch.path("mine.safetensors")).unwrap();
    let named = scratch.json("study named.toml --out out");
    assert_eq!(
        (&named["lens"]["gate"], &named["lens"]["lens"]["name"]),
        (&lens["gate"], &json!("mine.safetensors"))
    );
    scratch.assert_refuses("study named.toml --model chat/qwen3 --out other", "whose files differ");
    scratch
        .write("none.toml", format!("{study}lens = {{ source = 'mine.safetensors', readings = ['claim'] }}"));
    assert_eq!(scratch.json("study none.toml --readings plain --out out")["lens"]["gate"], json!([]));
    scratch.json("study s.toml --gate-only --out out");
    assert!(!scratch.path("out/figures/lens.svg").exists());
}

#[test]
fn the_lines_of_many_prompts_are_their_last_positions() {
    let scratch = Scratch::new();
    scratch.write("p.jsonl", "{\"text\": \"abcd\"}\n{\"text\": \"abx\"}\n{\"text\": \"zz\"}");
    let read = "lens read --model chat/qwen3 --prompts p.jsonl --layers 2 --word k --steer j --at 1";
    let (whole, lines) =
        (scratch.json(read), String::from_utf8(scratch.command(read).output().unwrap().stdout).unwrap());
    let shown: Vec<&str> = lines.lines().filter_map(|line| Some(line.rsplit_once("is number ")?.1)).collect();
    let last = |prompt: &serde_json::Value| {
        (prompt.as_array().unwrap().last().unwrap()[0].as_array().unwrap().last().unwrap().as_u64().unwrap()
            + 1)
        .to_string()
    };
    assert_eq!(shown, whole["ranks"].as_array().unwrap().iter().map(last).collect::<Vec<_>>());
}
