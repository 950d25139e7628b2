//! The `causal` commands.

mod fit;
mod relations;

use anyhow::Result;

use super::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Learn delayed and same-token relations from a series, a model's activations or a dictionary's features
    Fit(fit::Args),
    /// Write a page of the strongest relations, with each end's top contexts
    Show(relations::ShowArgs),
    /// Change each relation's cause in the running model, and measure its effect beside random pairs
    Test(relations::TestArgs),
}

pub(crate) fn run(command: Command) -> Result<Outcome> {
    match command {
        Command::Fit(args) => fit::run(args),
        Command::Show(args) => relations::show(args),
        Command::Test(args) => relations::test(args),
    }
}
