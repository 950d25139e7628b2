//! The `nla` commands.

mod apply;
mod train;

use anyhow::Result;
use dissensus::nla::Scores;

use super::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Describe activations in words, and score the descriptions
    Describe(apply::DescribeArgs),
    /// Turn a description back into a vector
    Reconstruct(apply::ReconstructArgs),
    /// Warm-start a pair on a teacher's descriptions, or train the toy
    Train(train::Args),
}

pub(crate) fn run(command: Command) -> Result<Outcome> {
    match command {
        Command::Describe(args) => apply::describe(args),
        Command::Reconstruct(args) => apply::reconstruct(args),
        Command::Train(args) => train::run(args),
    }
}

fn sentence(scores: Option<&Scores>) -> String {
    match scores {
        None => "No reply was a description, so there is no score".into(),
        Some(Scores {
            cosine,
            swapped_cosine: Some(swapped),
            explained: Some(explained),
            swapped_explained: Some(control),
            ..
        }) => {
            format!(
                "Cosine {cosine:.3} and variance explained {explained:.3}; with the descriptions swapped, {swapped:.3} and {control:.3}"
            )
        }
        Some(Scores { cosine, .. }) => {
            format!(
                "Cosine {cosine:.3}, which alone says little: a control and a variance need descriptions of two different vectors"
            )
        }
    }
}
