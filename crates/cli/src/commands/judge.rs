use anyhow::{Result, bail};

use super::Outcome;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_args: Args) -> Result<Outcome> {
    bail!("this command is not built yet")
}
