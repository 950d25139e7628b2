use std::path::Path;

use anyhow::{Result, ensure};
use dissensus::model::{Config, Model};
use dissensus::{DictionaryThroughput, LensThroughput, Throughput, Workload};
use serde_json::json;

use super::Outcome;
use crate::options::ComputeOptions;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A published model whose shape is built in, or a folder with a config.json
    #[arg(long, default_value = "SmolLM2-135M")]
    model: String,
    /// Run only this many blocks [default: all]
    #[arg(long, value_name = "N")]
    blocks: Option<usize>,
    /// The tokens in one pass [default: two batches]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    tokens: Option<u32>,
    /// The features of the dictionary that is timed too
    #[arg(long, value_name = "N", default_value_t = 8_192)]
    features: usize,
    /// The length of the prompt that a lens is timed on [default: 128, or less for a wide model on a CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(18..))]
    lens_tokens: Option<u16>,
    /// Seeds the weights
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let folder = Path::new(&args.model);
    let config = if folder.is_dir() {
        Config::read(&folder.join("config.json"))?
    } else {
        Config::shape_of(&args.model)?
    };
    let blocks = args.blocks.unwrap_or(config.blocks());
    ensure!((1..=config.blocks()).contains(&blocks), "--blocks must be from 1 to {}", config.blocks());
    let placement = args.compute.placement()?;
    let model = args.compute.batched(Model::random(config, args.seed, placement));
    let tokens =
        args.tokens.map_or(model.batch_tokens().saturating_mul(2).min(10_000_000), |tokens| tokens as usize);
    eprintln!("Timing {blocks} blocks of {} with random weights on {placement}", args.model);

    let mut lines =
        vec!["workload   tokens  computed  seconds  tokens/s  share of the product rate".to_owned()];
    let mut timings = Vec::new();
    for (name, workload) in [("text", Workload::Text), ("readings", Workload::Readings)] {
        let timing = Throughput::measure(&model, workload, tokens, blocks)?;
        let Throughput { tokens, tokens_computed, seconds, tokens_per_second, product_gflops, .. } = timing;
        let share = format!("{:.0}% of {product_gflops:.0} GFLOP/s", 100.0 * timing.share_of_product_rate);
        lines.push(format!(
            "{name:<9}{tokens:>8}{tokens_computed:>10}{seconds:>9.3}{tokens_per_second:>10.0}  {share}"
        ));
        timings.push(timing);
    }
    let dictionary = DictionaryThroughput::measure(&model, args.features)?;
    let DictionaryThroughput { features, apply_seconds, step_seconds } = dictionary;
    lines.push(format!("A transcoder of {features} features on 2048 tokens: {apply_seconds:.3} s to apply, {step_seconds:.3} s to train a step"));
    let lens = (model.config().blocks() > 1)
        .then(|| LensThroughput::measure(&model, args.lens_tokens.map(usize::from)))
        .transpose()?;
    if let Some(LensThroughput { tokens, fit_seconds_per_block: fit, read_seconds_per_block: read }) = lens {
        lines.push(format!(
            "A lens on {tokens} tokens, for each block: {fit:.3} s to fit, {read:.3} s to read the top 10"
        ));
    }
    let (device, dtype) = (placement.device_name(), placement.dtype.to_string());
    Ok(Outcome::new(
        lines,
        json!({"model": args.model, "blocks": blocks, "device": device, "dtype": dtype, "timings": timings, "dictionary": dictionary, "lens": lens}),
    ))
}
