//! Readings and lens fits in shards, by hand.

use std::fs;

use crate::{Scratch, tensor};

const STUDY: &str = "study two.toml --layers 1";
const FIT: &str = "lens fit --model models/qwen3 --prompts p.jsonl";

/// Each process has a cache of its own, as on another machine.
fn shard(scratch: &Scratch, command: &str, shard: &str) {
    let mut command = scratch.command(&format!("{command} --shards shared --shard {shard} --json"));
    crate::json_of(command.env("DISSENSUS_CACHE", scratch.path("elsewhere")));
    assert!(!scratch.path("elsewhere").exists());
}

#[test]
fn a_study_and_its_replication_merge_to_the_same_bytes_and_no_shard_goes_unnoticed() {
    let [single, scratch] = [Scratch::new(), Scratch::new()];
    for scratch in [&single, &scratch] {
        scratch.write("two.toml", "model = 'chat/qwen3'\ncorpus.files = ['t.csv']\n[[replications]]\nname = 'Gemma'\nmodel = 'chat/gemma3'");
    }
    let merge = format!("{STUDY} --shards shared --out out");
    scratch.assert_refuses(&merge, "holds no finished shard");
    // There are three steps, so the last shard has nothing to do.
    ["1/4", "3/4"].iter().for_each(|number| shard(&scratch, STUDY, number));
    scratch.assert_refuses(&merge, "lacks the shards [2, 4] of 4");
    ["4/4", "2/4"].iter().for_each(|number| shard(&scratch, STUDY, number));

    for (flags, fact) in [
        ("--dtype bf16", "precision f32 and not bf16"),
        ("--readings plain", "readings"),
        ("--model chat/gemma3", "model"),
    ] {
        scratch.assert_refuses(&format!("{merge} {flags}"), &format!("another job, with the {fact}"));
    }
    scratch.assert_refuses(&format!("{STUDY} --shards shared --shard 1/2"), "number of shards 4 and not 2");
    let receipt: serde_json::Value =
        serde_json::from_str(&scratch.read("shared/readings.3-of-4.json")).unwrap();
    scratch.write(
        &format!("shared/{}", receipt["files"].as_object().unwrap().keys().next().unwrap()),
        "damaged",
    );
    scratch.assert_refuses(&merge, "of shard 3/4 is missing or damaged");
    assert!(!scratch.path("out").exists());
    shard(&scratch, STUDY, "3/4");

    let output = scratch.command(&merge).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr).matches("96 of them from the cache").count(), 2);
    single.json(&format!("{STUDY} --out out"));
    assert!(
        scratch.files("out") == single.files("out") && scratch.path("out/replication-1/report.html").exists()
    );
}

#[test]
fn a_lens_merges_to_the_single_fit_and_a_foreign_shard_is_named() {
    let scratch = Scratch::new();
    scratch.write_prompts("p.jsonl", 9);
    let (single, merge) = (
        scratch.json(&format!("{FIT} --out one.safetensors")),
        "lens merge --shards shared --out all.safetensors",
    );
    ["1/3", "3/3"].iter().for_each(|number| shard(&scratch, FIT, number));
    scratch.assert_refuses(merge, "lacks the shards [2] of 3");

    scratch.assert_refuses(&format!("{FIT} --skip 4 --shards shared --shard 2/3"), "positions 16 to 128");
    scratch.json(&format!("{FIT} --skip 4 --shards other --shard 2/3"));
    fs::copy(scratch.path("other/lens.2-of-3.json"), scratch.path("shared/lens.2-of-3.json")).unwrap();
    scratch.assert_refuses(merge, "lens.2-of-3.json is a shard of another job");
    // A copy of another's receipt stands in for nothing.
    fs::copy(scratch.path("shared/lens.1-of-3.json"), scratch.path("shared/lens.2-of-3.json")).unwrap();
    scratch.assert_refuses(merge, "lacks the shards [2]");
    assert!(!scratch.path("all.safetensors").exists());

    shard(&scratch, FIT, "2/3");
    let merged = scratch.json(merge);
    assert!(merged["prompts"] == 8 && single["prompts"] == 8);
    assert!(
        (merged["roughness"].as_f64().unwrap() / single["roughness"].as_f64().unwrap() - 1.0).abs() < 1e-5
    );
    assert!(tensor(&scratch, "all.safetensors", "J.0").allclose(
        &tensor(&scratch, "one.safetensors", "J.0"),
        1e-5,
        1e-6,
        false
    ));
    scratch.assert_refuses(FIT, "--out");
    scratch.assert_refuses(&format!("{FIT} --shards x --shard 0/3"), "counting from 1");
}
