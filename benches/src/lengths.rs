//! One long text and many short ones, beside Transformers at the same precision and beside the bare products.

use anyhow::{Result, ensure};
use dissensus::model::{Dtype, Example, Site};
use dissensus::pipeline::product_gflops;
use dissensus_benches::mean_states;
use serde_json::json;

use crate::{Peers, best_of, number, open, relative_error};

const MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const BLOCKS: usize = 16;
const RUNS: usize = 3;

pub(crate) fn run(peers: &Peers, texts: &[String]) -> Result<()> {
    println!(
        "\nThe first {BLOCKS} blocks of {MODEL}. The floor is all the products, attention's too, at the bare rate."
    );
    for (count, length, dtype) in [(1, 4_096, Dtype::Bf16), (1, 4_096, Dtype::F32), (16, 128, Dtype::Bf16)] {
        let model = open(MODEL, dtype)?;
        let tokens = model.tokenizer()?.encode(&texts[..texts.len().min(200)].join("\n"))?.ids;
        let ids: Vec<&[u32]> = tokens.chunks_exact(length).take(count).collect();
        ensure!(ids.len() == count, "too little text");
        let examples: Vec<Example> =
            ids.iter().map(|ids| Example { ids: ids.to_vec(), positions: (1..length).collect() }).collect();
        let sites: Vec<Site> = (0..BLOCKS).map(Site::output_of).collect();
        let (ours, states) = best_of(RUNS, || Ok(mean_states(&model, &examples, &sites)?))?;

        let (file, shape) = (peers.folder.join("lengths.json"), model.config());
        let name = if dtype == Dtype::F32 { "float32" } else { "bfloat16" };
        let work = json!({"model": MODEL, "ids": ids, "pool": "mean", "last_block": BLOCKS - 1, "runs": RUNS, "dtype": name});
        std::fs::write(&file, work.to_string())?;
        let mut peer = peers.ask("readings.py", &file, &["Transformers"])?;
        let apart = relative_error(
            &states,
            &serde_json::from_value::<Vec<f32>>(peer["every_block"].take())?,
            shape.width(),
        )?;
        ensure!(
            apart < if dtype == Dtype::F32 { 1e-4 } else { 1e-2 },
            "the peer computed something else: {apart:.1e}"
        );

        let operations = 2 * BLOCKS * count * length * (shape.weights_per_block() + length * shape.width());
        let floor = operations as f64 / 1e9 / product_gflops(model.placement(), [1_024, shape.width()])?;
        let theirs = number(&peer, "seconds")?;
        println!(
            "  {count} of {length} tokens in {dtype}: {ours:.2} s, Transformers {theirs:.2} s, floor {floor:.2} s: {:.2} times",
            theirs / ours
        );
    }
    Ok(())
}
