use std::path::PathBuf;

use anyhow::Result;
use dissensus::model::DeviceChoice;
use dissensus::{NamedEstimate, compare_states_in};
use serde_json::json;

use super::Outcome;
use crate::options::CorpusOptions;

const NO_VERDICT: &str = "An effect here may be wording alone, since bare input embeddings can show one. Capture \
    hook_embed too, to control for them, or run `dissensus study`, which gives a verdict.";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    corpus: CorpusOptions,
    /// Tensors with one row for each passage, in the table's order
    #[arg(long, value_name = "F.safetensors")]
    states: PathBuf,
    /// auto, cpu, cuda or cuda:N. It must exist; the comparison itself always runs on the CPU
    #[arg(long, default_value = "cpu")]
    device: DeviceChoice,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    dissensus::model::Placement::new(args.device, Default::default())?;
    let study = args.corpus.load(args.corpus.settings()?)?;
    let (design, gate) = (study.check()?, compare_states_in(&args.states, &study)?);
    let width = gate.iter().map(|row| row.name.chars().count()).fold(4, usize::max);
    let mut lines = vec![format!("{:<width$}  effect          interval       p  corrected", "name")];
    for NamedEstimate { name, estimate } in &gate {
        let (effect, [low, high], p, corrected) =
            (estimate.effect, estimate.ci, estimate.p, estimate.p_adjusted);
        lines.push(format!(
            "{name:<width$}  {effect:>6.3}  {low:>6.3} to {high:>6.3}  {p:.4}     {corrected:.4}"
        ));
    }
    lines.push(NO_VERDICT.into());
    lines.extend(design.limits.iter().map(|limit| format!("Limit: {limit}")));
    let settings = study.settings();
    let provenance = json!({
        "inputs": study.inputs(),
        "states_sha256": dissensus::store::sha256_of_file(&args.states)?,
        "seed": settings.seed,
        "comparison": settings.comparison,
    });
    Ok(Outcome::new(
        lines,
        json!({"gate": gate, "note": NO_VERDICT, "design": design, "provenance": provenance}),
    ))
}
