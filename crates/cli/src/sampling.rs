//! Options for generating, which several commands share.

use dissensus::model::{Model, Sampling};

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct SamplingOptions {
    /// The most tokens to add
    #[arg(long, alias = "max-new-tokens", value_name = "N")]
    max_tokens: Option<usize>,
    /// Always take the likeliest token
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "top_p"])]
    greedy: bool,
    /// Zero is greedy [default: the model's, and greedy if it asks for no sampling]
    #[arg(long)]
    temperature: Option<f64>,
    /// Draw among only so many of the likeliest tokens; 0 for all
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// And among the fewest that hold this share of the probability
    #[arg(long, value_name = "P")]
    top_p: Option<f64>,
    /// Fixes the draws
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl SamplingOptions {
    /// The flags over the model's own settings.
    pub(crate) fn for_model(self, model: &Model) -> anyhow::Result<Sampling> {
        self.over(model.usual_sampling(512, 0))
    }

    pub(crate) fn over(self, usual: Sampling) -> anyhow::Result<Sampling> {
        // To narrow the draw is to ask for one.
        let implied = if usual.temperature == 0.0 && (self.top_k.is_some() || self.top_p.is_some()) {
            1.0
        } else {
            usual.temperature
        };
        let sampling = Sampling {
            max_tokens: self.max_tokens.unwrap_or(usual.max_tokens),
            temperature: if self.greedy { 0.0 } else { self.temperature.unwrap_or(implied) },
            top_k: self.top_k.unwrap_or(usual.top_k),
            top_p: self.top_p.unwrap_or(usual.top_p),
            seed: self.seed,
            ..usual
        };
        sampling.validate()?;
        Ok(sampling)
    }
}
