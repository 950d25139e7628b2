//! `generate`.

use serde_json::json;

use crate::{Scratch, in_checkout, json_of};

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
    let theirs = json_of(
        python.arg(in_checkout("benches/peers/generation.py")).args([model, ids, "24", "0", "float32"]),
    );
    scratch.write("p.jsonl", format!("{{\"ids\": {ids}}}"));
    let generate = format!("generate --model {model} --prompts p.jsonl --max-tokens 24 --json");
    let ours = json_of(&mut scratch.command_online(&generate));
    let (ours, theirs) =
        (ours["generations"][0]["ids"].as_array().unwrap(), theirs["ids"].as_array().unwrap());
    assert!(ours.len() > 8 && theirs.starts_with(ours), "{ours:?} {theirs:?}");
}
