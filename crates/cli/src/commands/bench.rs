use std::path::Path;

use crate::throughput::{DictionaryThroughput, LensThroughput, Throughput, Workload, generation_rate};
use anyhow::{Result, ensure};
use dissensus::model::{Config, Model, Placement};
use serde_json::{Value, json};

use super::Outcome;
use crate::options::ComputeOptions;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Published models whose shapes are built in, or folders with a config.json
    /// [default: SmolLM2-135M; on a GPU, gemma-3-27b and Qwen3-14B]
    #[arg(long, value_delimiter = ',')]
    model: Vec<String>,
    /// Run only this many blocks [default: all]
    #[arg(long, value_name = "N")]
    blocks: Option<usize>,
    /// The tokens in one pass [default: two batches]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    tokens: Option<u32>,
    /// The features of the transcoder that is timed too [default: 8192; on a GPU, 262144]
    #[arg(long, value_name = "N")]
    features: Option<usize>,
    /// The length of the prompt that a lens is timed on [default: 128, or less for a wide model on a CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(18..))]
    lens_tokens: Option<u16>,
    /// Seeds the weights
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    let on_gpu = args.compute.placement()?.device.is_cuda();
    if args.model.is_empty() && on_gpu {
        args.model = vec!["gemma-3-27b".into(), "Qwen3-14B".into()];
    } else if args.model.is_empty() {
        args.model = vec!["SmolLM2-135M".into()];
    }
    // Random weights stand for those of published models, nearly all of which are stored in bf16.
    let (placement, mut lines) = (args.compute.placement()?.for_weights(true), Vec::new());
    let configs: Vec<Config> = args.model.iter().map(|name| args.config(name)).collect::<Result<_>>()?;
    let runs =
        args.model.iter().zip(configs).map(|(name, config)| args.time(name, config, placement, &mut lines));
    let runs: Vec<Value> = runs.collect::<Result<_>>()?;
    Ok(Outcome::new(
        lines,
        json!({"device": placement.device_name(), "dtype": placement.dtype.to_string(), "runs": runs}),
    ))
}

impl Args {
    fn config(&self, name: &str) -> Result<Config> {
        let folder = Path::new(name);
        let config = if folder.is_dir() {
            Config::read(&folder.join("config.json"))?
        } else {
            Config::published(name)?
        };
        let all = config.shape().blocks();
        ensure!(
            self.blocks.is_none_or(|blocks| (1..=all).contains(&blocks)),
            "--blocks must be from 1 to {all}"
        );
        Ok(config)
    }

    /// Each part is timed with the device to itself.
    fn time(
        &self,
        name: &str,
        config: Config,
        placement: Placement,
        lines: &mut Vec<String>,
    ) -> Result<Value> {
        let first = |blocks| {
            self.compute.configure(Model::random(config.clone().first_blocks(blocks), self.seed, placement))
        };
        let blocks = self.blocks.unwrap_or(config.shape().blocks());
        let model = first(blocks);
        let (streams, tokens) = (
            model.streams(),
            self.tokens.map_or(model.batch_tokens().min(5_000_000) * 2, |tokens| tokens as usize),
        );
        let title = format!(
            "{blocks} blocks of {name}, with random weights {} on {placement}",
            if streams { "streamed" } else { "held" }
        );
        note!("Timing {title}");
        lines.extend([
            title,
            "workload   tokens  computed  seconds  tokens/s  share of the product rate".into(),
        ]);
        let mut timings = Vec::new();
        for (name, workload) in
            [("text", Workload::Text), ("readings", Workload::Readings), ("long", Workload::Long)]
        {
            let timing = Throughput::measure(&model, workload, tokens)?;
            let Throughput { tokens, tokens_computed, seconds, tokens_per_second, product_gflops, .. } =
                timing;
            let share =
                format!("{:.0}% of {product_gflops:.0} GFLOP/s", 100.0 * timing.share_of_product_rate);
            lines.push(format!(
                "{name:<9}{tokens:>8}{tokens_computed:>10}{seconds:>9.3}{tokens_per_second:>10.0}  {share}"
            ));
            timings.push(timing);
        }
        let generated = generation_rate(&model)?;
        lines.push(format!("Generation: {generated:.1} tokens a second"));
        drop(model);

        let features = self.features.unwrap_or(if placement.device.is_cuda() { 262_144 } else { 8_192 });
        let dictionary = DictionaryThroughput::measure(config.shape().width(), features, placement)?;
        let DictionaryThroughput { apply_seconds, trained_features, step_seconds, .. } = dictionary;
        lines.push(format!(
            "A transcoder on 2048 tokens: {apply_seconds:.3} s to apply {features} features, {step_seconds:.3} s for a step of training {trained_features}"
        ));
        let lens = (config.shape().blocks() > 1)
            .then(|| LensThroughput::measure(&first(2), self.lens_tokens.map(usize::from)))
            .transpose()?;
        if let Some(LensThroughput { tokens, fit_seconds_per_block: fit, read_seconds_per_block: read }) =
            lens
        {
            lines.push(format!(
                "A lens on {tokens} tokens, for each block: {fit:.3} s to fit, {read:.3} s to read the top 10"
            ));
        }
        let shape = Config::published_json(name).ok();
        Ok(
            json!({"model": name, "shape": shape, "blocks": blocks, "streams": streams, "timings": timings, "generated_per_second": generated, "dictionary": dictionary, "lens": lens}),
        )
    }
}
