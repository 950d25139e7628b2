//! Options for generating, which several commands share.

use dissensus::model::{Model, Sampling};

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct SamplingOptions {
    /// The most tokens to add [default: the model's max_new_tokens, or 512]
    #[arg(long, alias = "max-new-tokens", value_name = "N")]
    max_tokens: Option<usize>,
    /// Always take the likeliest token
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "top_p", "min_p"])]
    greedy: bool,
    /// Zero is greedy [default: the model's, and greedy if it asks for no sampling]
    #[arg(long)]
    temperature: Option<f64>,
    /// Draw among only so many of the likeliest tokens; 0 for all [default: the model's, or 50]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// And among the fewest that hold this share of the probability
    #[arg(long, value_name = "P")]
    top_p: Option<f64>,
    /// And among those that are at least this share as likely as the likeliest
    #[arg(long, value_name = "P")]
    min_p: Option<f64>,
    /// Above 1, makes tokens that have occurred less likely, even when greedy [default: the model's, or 1]
    #[arg(long, value_name = "X")]
    repetition_penalty: Option<f64>,
    /// Leave out the further rules of the model's generation_config.json, such as tokens to suppress
    #[arg(long)]
    no_model_rules: bool,
    /// Fixes the draws
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl SamplingOptions {
    /// The flags over the model's own settings.
    pub(crate) fn for_model(self, model: &Model) -> anyhow::Result<Sampling> {
        self.over(model.usual_sampling(model.usual_max_tokens().unwrap_or(512), 0))
    }

    pub(crate) fn over(self, usual: Sampling) -> anyhow::Result<Sampling> {
        // To narrow the draw is to ask for one.
        let implied =
            if usual.temperature == 0.0 && (self.top_k.is_some() || self.top_p.or(self.min_p).is_some()) {
                1.0
            } else {
                usual.temperature
            };
        let sampling = Sampling {
            max_tokens: self.max_tokens.unwrap_or(usual.max_tokens),
            temperature: if self.greedy { 0.0 } else { self.temperature.unwrap_or(implied) },
            top_k: self.top_k.unwrap_or(usual.top_k),
            top_p: self.top_p.unwrap_or(usual.top_p),
            min_p: self.min_p.unwrap_or(usual.min_p),
            repetition_penalty: self.repetition_penalty.unwrap_or(usual.repetition_penalty),
            model_rules: usual.model_rules && !self.no_model_rules,
            seed: self.seed,
            ..usual
        };
        sampling.validate()?;
        Ok(sampling)
    }
}
