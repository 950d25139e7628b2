//! `think`, and its traces.

use dissensus::report::Trace;
use serde_json::json;

use super::with_pair;
use crate::{HOSTILE, in_checkout, json_of, tensor};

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
