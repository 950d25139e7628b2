//! `think`, and its traces.

use dissensus::report::Trace;
use serde_json::json;

use super::with_pair;
use crate::{HOSTILE, Scratch, in_checkout, json_of, tensor};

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
fn a_pinned_word_has_its_standardised_logit_and_a_feature_its_top_line_and_name() {
    let scratch = Scratch::new();
    scratch.json("dict train --model chat/qwen3 --text t.csv --layers 1 --features 300 --k 4 --batch 256 --epochs 1 --out d");
    scratch.write(
        "names.csv",
        (0..300).fold("feature,name,judge".into(), |table, n| format!("{table}\n{n}.0,Number {n},a model")),
    );
    let think =
        "think --model chat/qwen3 --dict d/blocks.1 --text t.csv --max-tokens 9 --prompt Hi --out t.json";
    scratch.json(&format!("{think} --pin % --names names.csv"));
    let trace = Trace::read(&scratch.path("t.json")).unwrap();
    assert!(trace.pinned.as_deref() == Some("%") && trace.sources.strip_blocks == [0, 1, 2]);

    let ids: Vec<u32> = trace.tokens.iter().map(|token| token.id).collect();
    scratch.write("p.jsonl", json!({"ids": ids}).to_string());
    let read = scratch.json("lens read --model chat/qwen3 --prompts p.jsonl --top 1000");
    for (block, strengths) in trace.words[0].strengths.iter().enumerate() {
        // The model has fewer tokens than are sampled for what they have in common.
        let logit = |at: usize| {
            let logs: Vec<f64> = read["probabilities"][0][at][block]
                .as_array()
                .unwrap()
                .iter()
                .map(|p| p.as_f64().unwrap().ln())
                .collect();
            let rank = read["top"][0][at][block]
                .as_array()
                .unwrap()
                .iter()
                .position(|id| *id == trace.words[0].ids[0]);
            logs[rank.unwrap()] - logs.iter().sum::<f64>() / logs.len() as f64
        };
        let median =
            |mut values: Vec<f64>| *values.select_nth_unstable_by((ids.len() - 1) / 2, f64::total_cmp).1;
        let logits: Vec<f64> = (0..ids.len()).map(logit).collect();
        let middle = median(logits.clone());
        let deviation = 1.4826 * median(logits.iter().map(|logit| (logit - middle).abs()).collect());
        for (&strength, logit) in strengths.iter().zip(logits) {
            assert!(
                (f64::from(strength) - (10.0 * (logit - middle) / deviation).max(0.0)).abs() < 0.6,
                "{block}"
            );
        }
    }

    let (feature, note) = trace.features.iter().find(|(_, note)| !note.lines.is_empty()).unwrap();
    assert_eq!(note.name, Some([format!("Number {feature}"), "a model".into()]));
    let shown = scratch.json(&format!(
        "dict show d/blocks.1 --model chat/qwen3 --text t.csv --features {feature} --out f.html"
    ));
    let line = &shown["pages"][0]["lines"][0];
    let peak = line["pieces"].as_array().unwrap().iter().find(|piece| piece[1] == line["value"]).unwrap();
    assert!(peak[0].as_str().unwrap().contains(&note.lines[0][1]), "{line} {note:?}");

    scratch.write("other.csv", "feature,name,judge\nplain-1-7-abcdef,Other,a model");
    scratch.assert_refuses(&format!("{think} --names other.csv"), "none of the names");
    scratch.assert_refuses(&format!("{think} --pin several"), "several");
}

#[test]
fn the_stance_of_a_reply_is_what_score_gives_its_text() {
    let scratch = Scratch::new();
    scratch.json("demo --model chat/qwen3 --gate-only --out study");
    let think = "think --axis study --max-tokens 15 --prompt Why? --out t.json --model";
    scratch.json(&format!("{think} chat/qwen3"));
    let trace = Trace::read(&scratch.path("t.json")).unwrap();
    let reply: String =
        trace.tokens.iter().filter(|token| token.part == "answer").map(|token| &*token.text).collect();
    scratch.write("reply.jsonl", json!({"question": "Why?", "text": reply.trim()}).to_string());
    let scored = scratch.json("score reply.jsonl --axis study --model chat/qwen3 --out s.csv");
    let found = trace.tokens.last().unwrap().stance.unwrap();
    assert!((found - scored["positions"][0]["position"].as_f64().unwrap()).abs() < 1e-3, "{found} {scored}");
    assert_eq!(trace.stance_centre.as_deref(), Some("all questions"));
    scratch.assert_refuses(&format!("{think} chat/gemma3"), "axis");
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
