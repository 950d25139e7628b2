use std::path::PathBuf;

use anyhow::Result;
use dissensus::lens::Lens;

use super::{Outcome, Output};
use crate::options::refuse_to_overwrite;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Lenses from `lens fit`, on one model with the same settings. One alone is converted
    #[arg(required = true, value_name = "LENS")]
    parts: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(Args { parts, output }: Args) -> Result<Outcome> {
    Lens::check_destination(&output.out, output.store)?;
    refuse_to_overwrite(&output.out, &parts)?;
    let parts: Vec<Lens> = parts.iter().map(|part| Lens::read(part)).collect::<Result<_, _>>()?;
    match &parts[..] {
        [only] => output.save(only),
        several => output.save(&Lens::merge(&several.iter().collect::<Vec<_>>())?),
    }
}
