//! Greedy generation of one sequence with a block captured, beside Transformers, llama.cpp and the memory's bandwidth.

use anyhow::{Result, ensure};
use dissensus::model::{ChatOptions, Dtype, Sampling, Site};
use dissensus::tch::{Tensor, kind};
use dissensus::views::prompt_for;

use crate::{Peers, best_of, number, open, process};

const PROMPT: &str = "Write a long story about a lighthouse keeper who finds a copper key.";
const TOKENS: usize = 64;
const BLOCK: usize = 20;
const MODELS: [&str; 2] = ["HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"];

pub(crate) fn run(peers: &Peers) -> Result<()> {
    let bandwidth = bandwidth()?;
    println!("\n{TOKENS} greedy tokens with block {BLOCK} captured, in tokens a second, the prompt included");
    println!("The floor is reading the weights once, at {:.0} GB/s.", bandwidth / 1e9);
    for (name, dtype) in [(MODELS[0], Dtype::Bf16), (MODELS[1], Dtype::Bf16), (MODELS[0], Dtype::F32)] {
        let model = open(name, dtype)?;
        let prompt = prompt_for(&model, PROMPT, ChatOptions::default())?;
        let (seconds, ids) = best_of(2, || {
            let generation = model.generation(&[&prompt], Sampling::greedy(TOKENS))?.stop_at(|_| false);
            Ok(generation.read([Site::output_of(BLOCK)])?.finish()?.remove(0).0)
        })?;
        let weights = model
            .files()
            .into_iter()
            .filter(|file| file.extension().is_some_and(|kind| kind == "safetensors"));
        let weights: Vec<_> = weights.collect();
        let floor = bandwidth / weights[0].metadata()?.len() as f64;
        drop(model);

        let precision = if dtype == Dtype::F32 { "float32" } else { "bfloat16" };
        let arguments = [&format!("{prompt:?}"), &TOKENS.to_string(), &BLOCK.to_string(), precision];
        let peer = peers.ask("generation.py", name.as_ref(), &arguments)?;
        // In bf16 a near tie may go either way.
        ensure!(
            dtype != Dtype::F32 || peer["ids"] == serde_json::json!(ids),
            "Transformers chose other tokens"
        );
        let [ours, theirs] = [seconds, number(&peer, "seconds")?].map(|seconds| TOKENS as f64 / seconds);
        let llama =
            peers.ask("llama_cpp.py", &weights[0], &[&prompt.len().to_string(), &TOKENS.to_string()])?;
        let llama = number(&llama, "seconds")
            .map_or("not installed".into(), |seconds| format!("{:.1}", TOKENS as f64 / seconds));
        println!(
            "  {name} in {dtype}: {ours:.1}, Transformers {theirs:.1}, llama.cpp {llama}, floor {floor:.1}: {:.2} times",
            ours / theirs
        );
    }

    let first_token = format!("generate --model {} --prompt Hi --max-tokens 1", MODELS[1]);
    let (seconds, _) = best_of(3, || process::ask(&peers.folder, &first_token))?;
    let (bare, _) = best_of(3, || Ok(process::command(&peers.folder, "--version")?.output()?))?;
    println!(
        "From starting the command to its first token, on {}: {seconds:.2} s; {bare:.2} s load libtorch",
        MODELS[1]
    );
    Ok(())
}

/// The bytes a second of a plain pass over a gigabyte.
fn bandwidth() -> Result<f64> {
    let numbers = Tensor::f_ones([1 << 28], (kind::Kind::Int, dissensus::tch::Device::Cpu))?;
    Ok(f64::from(1 << 30) / best_of(5, || Ok(numbers.f_max()?))?.0)
}
