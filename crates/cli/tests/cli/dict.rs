//! The `dict` commands, and a study that goes on to features.

use dissensus::report::files;
use dissensus::study::Settings;
use dissensus::tch::Tensor;
use serde_json::json;

use crate::{DEMO, Scratch, tensor};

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
fn a_study_trains_its_dictionaries_and_runs_every_stage_the_same_twice() {
    let scratch = Scratch::new();
    scratch.write("restyled.csv", include_str!("../../assets/demo/restyled.csv"));
    scratch.write("reversed.csv", include_str!("../../assets/demo/reversed.csv"));
    scratch.write("passages.csv", DEMO);
    let settings = include_str!("../../assets/demo/study.toml")
        .replace("[8, 14, 20]", "[1, 2]")
        .replace("50_000", "6_000")
        .replace("2048", "96");
    scratch.write("study.toml", settings);
    let results = scratch.json("study study.toml --model chat/qwen3 --readings plain,asked --out out");
    let features = &results["features"];
    assert_eq!(["check", "carry_over"].map(|key| features[key].as_array().unwrap().len()), [6, 8]);
    let last = features["candidates"].as_array().unwrap().last().unwrap();
    assert!(
        last["translation"]["agreement"].is_number() && last["reversal"]["contrast"]["effect"].is_number(),
        "{last}"
    );
    assert!(
        last["recurrence"]["cosines"].as_array().unwrap().len() == 2
            && features["consistency"][0]["pw_mcc"].as_f64() > features["consistency"][0]["chance"].as_f64()
    );
    let block = &features["readings"][0]["layers"][0];
    let [indptr, passage] = ["indptr", "passage"]
        .map(|name| tensor(&scratch, "out/features.safetensors", &format!("plain.{block}.{name}")));
    assert_eq!((indptr.numel(), passage.numel()), (97, 96));

    scratch.json("study study.toml --model chat/qwen3 --readings plain,asked --out again");
    for name in files(&Settings { dictionary: Some(Default::default()), ..Settings::default() }) {
        let [first, second] =
            ["out", "again"].map(|folder| std::fs::read(scratch.path(folder).join(name)).unwrap());
        assert!(first == second, "{name}");
    }
    scratch.json("study study.toml --model chat/qwen3 --readings plain,asked --gate-only --out again");
    assert!(!scratch.path("again/features.safetensors").exists());
}

#[test]
fn a_study_takes_published_dictionaries_and_stops_where_a_check_fails() {
    let scratch = Scratch::new();
    let dictionary = "dictionaries/gemma-scope-2-1b-it/transcoder_all/layer_1_width_16k_l0_small_affine";
    let features = &scratch
        .json(&format!("study t.csv --model chat/gemma3 --readings plain --dict {dictionary} --out out"))["features"];
    assert!(
        features["check"][0]["explained_without_skip"].is_number() && features["candidates"] == json!([])
    );
    assert!(
        features["readings"][0]["reason"].as_str().unwrap().contains("no layer passed the dictionary check")
    );
    scratch.assert_refuses(
        &format!("study t.csv --model chat/qwen3 --readings plain --dict {dictionary} --out out"),
        "was made for",
    );
    assert!(scratch.path("out/features.safetensors").exists());
}

#[test]
fn readers_sort_a_studys_features_and_its_report_gives_their_kappa() {
    let scratch = Scratch::new();
    let dictionary = "exploratory = true, top_lines = 1, layers = [1], train = { tokens = 3000, text = ['t.csv'], recipe = { features = 64, k = 4, batch = 128 } }";
    scratch.write("s.toml", format!("model = 'chat/qwen3'\nreadings = ['plain']\ncorpus.files = ['t.csv']\ndictionary = {{ {dictionary} }}"));
    scratch.json("study s.toml --out out");
    assert_eq!(scratch.json("judge --features out --model chat/gemma3 --out by-model.csv")["items"], 3);

    let lines = csv::Reader::from_path(scratch.path("out/feature_lines.csv")).unwrap().into_records();
    let mut labels: Vec<String> = lines.map(|row| row.unwrap()[0].to_owned()).collect();
    labels.dedup();
    let rows = labels.iter().zip([["word", "word"], ["word", "subject"], ["subject", "subject"]]);
    let rows: String = rows.map(|(label, [a, b])| format!("{label},one,{a}\n{label},two,{b}\n")).collect();
    scratch.write("sorting.csv", format!("feature,judge,category\n{rows}plain-1-0-abcdef,one,format"));
    let sorted = &scratch.json("study s.toml --sorting sorting.csv --out out")["features"]["sorting"];
    assert!(
        (sorted["agreements"][0]["kappa"].as_f64().unwrap() - 0.4).abs() < 1e-12 && sorted["other_rows"] == 1
    );
    assert!(scratch.read("out/report.html").contains("word by one; subject by two"));
}
