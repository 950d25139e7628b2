//! `generate`, `nla`, `think` and `serve`.

mod generate;
mod nla;
mod serve;
mod think;
mod viewer;

use serde_json::json;

use crate::Scratch;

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
