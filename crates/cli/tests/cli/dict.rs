//! The `dict` commands.

use dissensus::tch::Tensor;
use serde_json::json;

use crate::{Scratch, tensor};

pub(crate) const TRAIN: &str =
    "dict train --model chat/qwen3 --text t.csv --target resid_post --k 4 --batch 256 --epochs 2";
const SMALL: &str = "--features 96 --k 6 --batch 256 --epochs 2";

#[test]
fn apply_writes_what_circuit_tracer_computes() {
    let scratch = Scratch::new();
    let expected = "dictionaries/expected/circuit_tracer_jumprelu_skip.safetensors";
    scratch.json(&format!(
        "dict apply dictionaries/llama-skip-transcoders --layer 1 --input {expected} --out y"
    ));
    let [indptr, indices, values, reconstruction] =
        ["indptr", "indices", "values", "reconstruction"].map(|name| tensor(&scratch, "y", name));
    let features = tensor(&scratch, expected, "features");
    let rows = Tensor::repeat_interleave(&indptr.diff::<Tensor>(1, 0, None, None), None);
    assert!(
        features
            .zeros_like()
            .index_put(&[Some(rows), Some(indices)], &values, false)
            .allclose(&features, 1e-4, 1e-4, false)
    );
    assert!(reconstruction.allclose(&tensor(&scratch, expected, "reconstruction"), 1e-4, 1e-4, false));

    let refusal = |arguments: &str| scratch.refusal(&format!("dict apply {arguments} --out z"));
    assert!(refusal(&format!("dictionaries/llama-skip-transcoders --input {expected}")).contains("name one"));
    assert!(refusal("dictionaries/saelens/topk --input y").contains("has no tensor x"));
    assert!(refusal("absent --input y").contains("neither a folder"));
    assert!(!scratch.path("z").exists());
}

#[test]
fn a_dictionary_is_trained_checked_and_shown() {
    let scratch = Scratch::new();
    let trained =
        scratch.json(&format!("dict train --model chat/gemma3 --layers 0,2 --text t.csv --out d {SMALL}"));
    let held_out = trained["dictionaries"][1]["explained"].as_f64().unwrap();
    let check = scratch.json("dict check d --layer 2 --model chat/gemma3 --text t.csv");
    assert!(
        held_out > 0.4 && (check["explained"].as_f64().unwrap() - held_out).abs() < 0.15,
        "{trained} {check}"
    );
    assert_eq!((&check["input"], &check["warning"]), (&json!("blocks.2.mlp.hook_in"), &json!(null)));
    scratch.assert_refuses("dict check d --layer 2 --model chat/qwen3 --text t.csv", "was made for gemma3");

    scratch.write("hostile.txt", "青苗 <img src=x> <bos>\n");
    let shown = scratch.json("dict show d/blocks.2 --model chat/gemma3 --text hostile.txt --out f.html");
    let pieces = shown["pages"][0]["lines"][0]["pieces"].as_array().unwrap();
    assert_eq!(
        pieces.iter().map(|piece| piece[0].as_str().unwrap()).collect::<String>(),
        "青苗 <img src=x> <bos>"
    );
    assert!(scratch.read("f.html").contains("<mark") && !scratch.read("f.html").contains("<img"));
    scratch.assert_refuses(
        "dict show d/blocks.2 --model chat/gemma3 --text t.csv --features 96 --out f.html",
        "no feature 96",
    );
    scratch.assert_refuses(
        "dict train --model chat/gemma3 --layers 0 --text hostile.txt --out e",
        "training needs",
    );
}

#[test]
fn an_l0_far_from_the_declared_one_is_reported() {
    let scratch = Scratch::new();
    let dictionary = "dictionaries/gemma-scope-2b-pt-res/layer_1/width_16k/average_l0_12";
    let check = scratch
        .json(&format!("dict check {dictionary} --any-model --model chat/gemma3 --text t.csv --tokens 500"));
    assert!(check["warning"].as_str().unwrap().contains("wrong site"), "{check}");
}

#[test]
fn with_no_text_named_the_model_writes_it() {
    let trained = Scratch::new().json(&format!("dict train --model chat/qwen3 --layers 1 --tokens 3000 --target resid_post --architecture batchtopk --seed 1,2 --out d {SMALL}"));
    assert_eq!(trained["dictionaries"][1]["folder"], "d/seed-2/blocks.1");
    assert!(trained["dictionaries"][1]["tokens"].as_u64().unwrap() > 2_500);
}

#[test]
fn dictionaries_are_compared_with_each_other_and_with_a_known_one() {
    let scratch = Scratch::new();
    scratch.json(&format!("{TRAIN} --layers 0,1 --features 40 --seed 0,1 --out a"));
    scratch.json(&format!("{TRAIN} --layers 0 --features 60 --architecture gated --consensus 2 --out =b"));
    let found =
        scratch.json("dict compare a/seed-0 a/seed-1 =b --layer 0 --model chat/qwen3 --text t.csv --out c");
    let figure = |name: &str| found[name].as_f64().unwrap();
    assert!(
        figure("pw_mcc") > figure("chance") + 0.1 && found["pairs"].as_array().unwrap().len() == 3,
        "{found}"
    );
    let classes = found["by_firing_rate"].as_array().unwrap();
    assert_eq!(classes.iter().map(|class| class["features"].as_u64().unwrap()).sum::<u64>(), 6 * 40);
    let table = scratch.read("c/matches.csv");
    assert!(table.lines().count() == 1 + 2 * (40 + 40 + 60) && table.contains("\n'=b,59,a/seed-1,"));
    assert!(scratch.read("c/consistency.html").contains("By firing rate"));

    let flipped = -tensor(&scratch, "a/seed-0/blocks.0/sae_weights.safetensors", "W_dec").flip([0]);
    Tensor::write_safetensors(&[("atoms", flipped)], scratch.path("truth")).unwrap();
    let truth = |flags: &str| {
        scratch.json(&format!("dict compare a/seed-0/blocks.0 --truth truth {flags}"))["truth"]["gt_mcc"]
            .as_f64()
            .unwrap()
    };
    assert!(truth("") > 0.9999 && truth("--signed") < 0.7);

    let across = "dict compare a/seed-0/blocks.0 a/seed-0/blocks.1";
    scratch.assert_refuses(across, "different sites");
    assert!(scratch.json(&format!("{across} --any-site"))["pw_mcc"].is_f64());
    scratch.assert_refuses("dict compare a/seed-0/blocks.0", "two dictionaries");
}

#[test]
fn a_capture_of_its_own_site_can_be_applied_and_one_of_another_cannot() {
    let scratch = Scratch::new();
    scratch.json("dict train --model chat/qwen3 --text t.csv --layers 1 --target resid_post --features 300 --k 4 --batch 256 --epochs 1 --out d");
    scratch.write("p.jsonl", "{\"text\": \"abcd\"}");
    for block in [1, 2] {
        scratch.json(&format!("capture --model chat/qwen3 --prompts p.jsonl --site blocks.{block}.hook_resid_post --out x{block}"));
    }
    scratch.json("dict apply d/blocks.1 --input x1 --out y");
    assert_eq!(crate::tensor(&scratch, "y", "reconstruction").size(), [4, 24]);
    scratch.assert_refuses("dict apply d/blocks.1 --input x2 --out z", "no tensor x");
}
