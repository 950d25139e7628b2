//! `capture` and `gate`.

use dissensus::corpus::Import;
use dissensus::stats::Settings;
use dissensus::tch::{Device, Kind, Tensor};
use dissensus::tensor::{Layout, TensorFile, TensorWriter, to_vec};
use serde_json::json;

use crate::{Scratch, tensor};

pub(crate) fn write_states(scratch: &Scratch, tensors: &[(&str, [usize; 2], Vec<f32>)]) {
    let layouts = tensors.iter().map(|(name, shape, _)| Layout::of::<f32>(*name, shape)).collect();
    let mut writer =
        TensorWriter::create(&scratch.path("s.safetensors"), layouts, &Default::default()).unwrap();
    tensors.iter().for_each(|(name, _, values)| writer.write(name, 0, values).unwrap());
    writer.finish().unwrap();
}

#[test]
fn captured_rows_are_those_of_transformers_in_prompt_order() {
    let scratch = Scratch::new();
    let frozen = TensorFile::open(&scratch.path("models/gemma3/expected.safetensors")).unwrap();
    let expected = |name| frozen.load(name, Device::Cpu, Kind::Float).unwrap();
    let ids: Vec<i64> = to_vec(&expected("ids")).unwrap().into_iter().map(|id| id as i64).collect();
    scratch.write(
        "p.jsonl",
        format!("{}\n\n{}\n", json!({"ids": ids}), json!({"ids": ids[..9], "label": "short"})),
    );
    for pool in ["none", "mean", "last"] {
        scratch.json(&format!("capture --model models/gemma3 --prompts p.jsonl --site logits blocks.*.attn.hook_z --site logits --pool {pool} --out {pool}"));
    }
    assert_eq!(Vec::<i64>::try_from(tensor(&scratch, "none", "indptr")).unwrap(), [0, 20, 29]);
    assert_eq!(
        Vec::<i64>::try_from(tensor(&scratch, "none", "ids")).unwrap(),
        [&ids[..], &ids[..9]].concat()
    );
    for site in ["logits", "blocks.5.attn.hook_z"] {
        let prompts = [expected(site), expected(site).narrow(0, 0, 9)];
        let means = prompts.each_ref().map(|rows| rows.slice(0, 1, None, 1).mean_dim(0, true, None));
        let lasts = prompts.each_ref().map(|rows| rows.slice(0, -1, None, 1));
        for (pool, rows) in [("none", prompts), ("mean", means), ("last", lasts)] {
            assert!(
                tensor(&scratch, pool, site).allclose(&Tensor::cat(&rows, 0), 1e-4, 1e-4, false),
                "{pool} {site}"
            );
        }
    }
}

#[test]
fn text_and_messages_get_the_ids_that_transformers_gives() {
    let scratch = Scratch::new();
    let (mut prompts, mut expected) = (String::new(), Vec::new());
    for line in scratch.read("chat/qwen3/expected.jsonl").lines() {
        let mut case: serde_json::Value = serde_json::from_str(line).unwrap();
        expected.extend(serde_json::from_value::<Vec<i64>>(case["ids"].take()).unwrap());
        prompts += &format!("{case}\n");
    }
    scratch.write("p.jsonl", prompts);
    scratch.json("capture --model chat/qwen3 --prompts p.jsonl --site hook_embed --out f");
    assert_eq!(Vec::<i64>::try_from(tensor(&scratch, "f", "ids")).unwrap(), expected);
}

#[test]
fn gate_finds_a_planted_stance_and_not_a_style() {
    let scratch = Scratch::new();
    let corpus = Import::default().read(&[scratch.path("t.csv")]).unwrap();
    let states = |stance: f32| -> Vec<f32> {
        let value = |n: usize| {
            let (row, column) = (n / 16, n % 16);
            let side = if corpus.passages()[row].stance.as_deref() == Some("yes") { stance } else { -stance };
            ((n * n) as f32).sin()
                + if column == row % 4 { 4.0 } else { 0.0 }
                + if column == 15 { side } else { 0.0 }
        };
        (0..96 * 16).map(value).collect()
    };
    write_states(&scratch, &[("layer.10", [96, 16], states(1.5)), ("layer.2", [96, 16], states(0.0))]);
    let gate = &scratch.json("gate t.csv --states s.safetensors")["gate"];
    assert_eq!((&gate[0]["name"], &gate[1]["name"]), (&json!("layer.2"), &json!("layer.10")));
    assert!(
        gate[0]["p"].as_f64().unwrap() > 0.05 && gate[1]["p_adjusted"].as_f64().unwrap() < 0.01,
        "{gate}"
    );
    assert!(gate[1]["ci"][0].as_f64().unwrap() > Settings::default().smallest_effect, "{gate}");
}
