//! The `nla` commands.

use serde_json::json;

use super::with_pair;
use crate::{Scratch, in_checkout, json_of, tensor};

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
    assert!(found[0]["cosine"].as_f64().unwrap() > found[0]["swapped_cosine"].as_f64().unwrap());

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
