//! `dissensus lens`: fit, merge and read.

mod fit;
mod merge;
mod read;

use std::path::PathBuf;

use anyhow::Result;
use dissensus::lens::{Card, Lens, Precision};
use serde_json::json;

use super::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Fit a lens on your prompts; a fit that is killed goes on where it stopped
    Fit(fit::Args),
    /// Average lenses fitted on different prompts, or the shards of one fit
    Merge(merge::Args),
    /// Read the words that a model leans toward, at every layer and position
    Read(read::Args),
}

pub(crate) fn run(command: Command, wants_json: bool) -> Result<Outcome> {
    match command {
        Command::Fit(args) => fit::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Read(args) => read::run(args, wants_json),
    }
}

#[derive(clap::Args)]
struct Output {
    /// The lens to write
    #[arg(long, value_name = "L.safetensors|L.pt")]
    out: PathBuf,
    /// How a .pt file stores its numbers: f32, bf16 or f16
    #[arg(long, default_value = "f32")]
    store: Precision,
}

impl Output {
    fn save(&self, lens: &Lens) -> Result<Outcome> {
        lens.save(&self.out, self.store)?;
        let card = lens.card();
        let json = json!({
            "out": self.out.to_string_lossy(),
            "layers": card.layers,
            "prompts": card.prompts,
            "roughness": card.roughness(),
        });
        Ok(Outcome::new(vec![format!("Wrote {}: {}", self.out.display(), describe(card))], json))
    }
}

fn describe(card: &Card) -> String {
    let prompts = card.prompts.map(|prompts| format!(", the mean of {prompts} prompts")).unwrap_or_default();
    let roughness =
        card.roughness().map(|roughness| format!(", roughness {roughness:.3}")).unwrap_or_default();
    let blocks = if card.layers.len() == 1 { "block" } else { "blocks" };
    format!("a lens of {} {blocks}{prompts}{roughness}", card.layers.len())
}

/// Blocks as in `3,8-12`.
#[derive(Clone)]
struct Blocks(Vec<usize>);

impl std::str::FromStr for Blocks {
    type Err = &'static str;

    fn from_str(given: &str) -> Result<Self, Self::Err> {
        let run = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let [first, last] = [first, last].map(|end| end.trim().parse::<u16>().map(usize::from).ok());
            first
                .zip(last)
                .map(|(first, last)| first..=last)
                .filter(|run| !run.is_empty())
                .ok_or("give blocks as in 3,8-12")
        };
        Ok(Self(given.split(',').map(run).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect()))
    }
}
