//! `generate`, `nla`, `think` and `serve`.

mod chromium;
mod serve;

use dissensus::report::Trace;
use serde_json::json;

use crate::browser::HOSTILE;
use crate::{Scratch, in_checkout, json_of, tensor};

/// With `pair`, for `chat/qwen3`, which has learned to say which of two letters ends a prompt, with a name and
/// some markup. Also returns what its training reported.
fn with_pair() -> (Scratch, serde_json::Value) {
    let scratch = Scratch::new();
    let lesson = |n: usize| {
        let letter = ["a", "z"][n % 2];
        format!("{}\n", json!({"text": format!("3{letter}"), "explanation": format!("{letter} Rosa<i>")}))
    };
    scratch.write("lessons.jsonl", (0..200).map(lesson).collect::<String>());
    let found = scratch.json("nla train --model chat/qwen3 --layer 1 --lessons lessons.jsonl --epochs 8 --batch 8 --learning-rate 0.01 --out pair");
    (scratch, found)
}

#[test]
fn generate_streams_what_it_reports_and_a_prompt_s_draws_do_not_depend_on_its_batch() {
    let (scratch, flags) = (Scratch::new(), "generate --model chat/qwen3 --max-tokens 40 --top-k 50");
    let first = &scratch.json(&format!("{flags} --prompt Hi"))["generations"][0];
    let streamed =
        String::from_utf8(scratch.command(&format!("{flags} --prompt Hi")).output().unwrap().stdout).unwrap();
    let plain = |text: &str| text.replace(|c: char| c.is_control() || c == '◌', " ").trim().to_owned();
    assert!(
        !streamed.contains(char::REPLACEMENT_CHARACTER)
            && plain(first["answer"].as_str().unwrap()).starts_with(&plain(&streamed))
            && streamed.len() > 5
    );

    scratch.write("p.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]}\n".repeat(18));
    let all = &scratch.json(&format!("{flags} --prompts p.jsonl"))["generations"];
    assert!(all[0] == *first && all[16]["ids"] != first["ids"]);
    let stopped =
        &scratch.json(&format!("{flags} --prompt Hi --stop id:{}", first["ids"][0]))["generations"][0];
    assert_eq!((&stopped["ids"], &stopped["end"]), (&json!([]), &json!("stop")));
    scratch.assert_refuses("generate --model chat/qwen3 --prompt Hi --top-p 2", "top_p is 2");
}

#[test]
#[ignore = "downloads SmolLM2-135M-Instruct, and needs Transformers"]
fn greedy_tokens_equal_transformers_on_smollm2() {
    let (scratch, model, ids) =
        (Scratch::new(), "HuggingFaceTB/SmolLM2-135M-Instruct", "[1, 4093, 198, 504, 1646, 314]");
    let mut python = std::process::Command::new(crate::from_environment("DISSENSUS_PYTHON"));
    let theirs =
        json_of(python.arg(in_checkout("benches/peers/generation.py")).args([model, ids, "24", "0"]));
    scratch.write("p.jsonl", format!("{{\"ids\": {ids}}}"));
    let generate = format!("generate --model {model} --prompts p.jsonl --max-tokens 24 --json");
    let ours = json_of(&mut scratch.command_online(&generate));
    let (ours, theirs) =
        (ours["generations"][0]["ids"].as_array().unwrap(), theirs["ids"].as_array().unwrap());
    assert!(ours.len() > 8 && theirs.starts_with(ours), "{ours:?} {theirs:?}");
}

#[test]
fn a_pair_that_is_trained_here_describes_and_reconstructs() {
    let (scratch, trained) = with_pair();
    let score = |name: &str| trained["scores"][name].as_f64().unwrap();
    assert!(
        trained["described"] == 10 && score("explained") > 0.9 && score("swapped_explained") < 0.0,
        "{trained}"
    );

    scratch.write("p.jsonl", "{\"text\": \"3a\"}\n{\"text\": \"3z\"}");
    let capture = |block: usize| {
        scratch.json(&format!("capture --model chat/qwen3 --prompts p.jsonl --site blocks.{block}.hook_resid_post --pool last --out v"))
    };
    capture(1);
    let found = &scratch.json("nla describe --pair pair --input v --greedy")["descriptions"];
    assert_eq!([&found[0]["text"], &found[1]["text"]], ["a Rosa<i>", "z Rosa<i>"]);
    json_of(scratch.command("nla reconstruct --pair pair --out r --json --text").arg("a Rosa<i>"));
    let cosine = dissensus::tch::Tensor::cosine_similarity(
        &tensor(&scratch, "r", "x"),
        &tensor(&scratch, "v", "blocks.1.hook_resid_post"),
        1,
        0.0,
    );
    assert!((cosine.double_value(&[0]) - found[0]["cosine"].as_f64().unwrap()).abs() < 1e-4);
    assert!(found[0]["cosine"].as_f64() > found[0]["swapped_cosine"].as_f64());

    let cut = &scratch.json("nla describe --pair pair --input v --max-tokens 15 --greedy")["descriptions"][0];
    assert!(
        cut["text"].is_null()
            && cut["cosine"].is_null()
            && cut["problem"].as_str().unwrap().contains("cut off")
    );
    capture(2);
    scratch.assert_refuses("nla describe --pair pair --input v", "wrong layer: blocks.2.hook_resid_post");
    scratch
        .assert_refuses("think --model chat/gemma3 --pair pair --prompt a --out t.json", "was trained for");
    scratch.assert_refuses(
        "nla train --model chat/qwen3 --layer 1 --lessons p.jsonl --out other",
        "p.jsonl, line 1",
    );
    scratch.assert_refuses(
        "nla train --model chat/qwen3 --layer 1 --lessons lessons.jsonl --out pair",
        "nothing was overwritten",
    );
}

#[test]
fn a_pair_on_a_hub_opens_in_both_layouts_and_again_offline() {
    let scratch = Scratch::new();
    let hub = crate::hub::Hub::serve(in_checkout("fixtures"));
    for (name, offline) in
        ["nla/one-repository", "nla/two-av"].into_iter().flat_map(|name| [(name, ""), (name, "--offline")])
    {
        let mut command =
            hub.command(&scratch, &format!("nla reconstruct --pair {name} --out r --json {offline} --text"));
        json_of(command.arg("the key is in the coat"));
        let file = in_checkout("fixtures").join(name).join("expected.json");
        let expected: serde_json::Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        assert!(
            (tensor(&scratch, "r", "x").double_value(&[0, 0])
                - expected["reconstructions"][0][0].as_f64().unwrap())
            .abs()
                < 1e-3
        );
    }
}

#[test]
fn the_toy_is_called_a_toy_and_spells_its_own_prompt() {
    let scratch = Scratch::new();
    let found = scratch.json("nla train --toy --stories 100 --out .");
    assert_eq!((&found["toy"], found["facts"].as_array().unwrap().len()), (&json!(true), 5));
    let mut think = scratch.command(
        "think --model toy-target --pair toy-pair --max-tokens 2 --describe 1 --out t.json --json --prompt",
    );
    let trace = &json_of(think.arg(dissensus::nla::Toy::PROMPT))["trace"];
    let text: String =
        trace["tokens"].as_array().unwrap().iter().map(|token| token["text"].as_str().unwrap()).collect();
    assert!(trace["sources"]["is_toy"] == true && text.contains(dissensus::nla::Toy::PROMPT), "{text}");
}

#[test]
fn a_trace_holds_each_view_of_the_token_just_consumed_and_exports_as_text() {
    let (scratch, _) = with_pair();
    scratch.json("dict train --model chat/qwen3 --text t.csv --layers 1 --features 300 --k 4 --batch 256 --epochs 1 --out d");
    let mut think = scratch.command("think --model chat/qwen3 --pair pair --dict d/blocks.1 --max-tokens 12 --describe 4 --out t.json --json --prompt");
    json_of(think.arg(HOSTILE));
    let trace = Trace::read(&scratch.path("t.json")).unwrap();
    let reply = &trace.tokens[trace.tokens.len() - 13..];
    // The last block's likeliest word is the greedy token that follows.
    assert!(
        reply
            .windows(2)
            .filter(|two| two[1].text.is_ascii() && !two[1].text.is_empty())
            .all(|two| two[0].words[2][0].0 == two[1].text)
    );
    assert!(
        trace.block == 1 && reply[0].part == "prompt" && reply.iter().all(|token| !token.features.is_empty())
    );
    assert_eq!(reply.iter().filter(|token| token.description.is_some()).count(), 4);

    scratch.write(
        "p.jsonl",
        json!({"ids": trace.tokens.iter().map(|token| token.id).collect::<Vec<_>>()}).to_string(),
    );
    scratch.json("capture --model chat/qwen3 --prompts p.jsonl --site blocks.1.hook_resid_post --out v");
    let norms = tensor(&scratch, "v", "blocks.1.hook_resid_post").norm_scalaropt_dim(2.0, [1], false);
    assert!(
        (0..)
            .zip(&trace.tokens)
            .all(|(at, token)| (norms.double_value(&[at]) / f64::from(token.norm) - 1.0).abs() < 1e-4)
    );

    scratch.json("think --trace t.json --out t.html");
    assert!(!scratch.read("t.html").contains("<img") && !scratch.read("t.html").contains("connect-src"));
    scratch.assert_refuses("think --trace t.csv --out u.html", "not a trace");
}

#[test]
fn a_trace_of_format_1_still_opens() {
    let trace = Trace::read(&in_checkout("fixtures/formats/trace-1.json")).unwrap();
    assert!(
        trace.sources.is_toy
            && trace.tokens.iter().any(|token| token
                .description
                .as_ref()
                .is_some_and(|found| found.cosine > found.swapped_cosine))
    );
}
