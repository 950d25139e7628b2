//! `dissensus score`: new passages on a study's axis.

use std::path::PathBuf;

use anyhow::{Context, Result};
use dissensus::ModelSource;
use dissensus::corpus::TableWriter;
use dissensus::stats::Verdict;
use dissensus::store::{Cache, check_output, write_atomically};
use dissensus::study::{Centre, Placed, SavedAxis};
use serde_json::json;

use super::Outcome;
use crate::options::{ComputeOptions, DownloadOptions};
use crate::progress::meter;
use crate::tables::TableOptions;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A study.toml, or a table of passages with the columns question and text, and optionally id, author and stance
    #[arg(value_name = "STUDY.toml|PASSAGES")]
    input: PathBuf,
    /// A study's axis.safetensors, or its output folder
    #[arg(long, value_name = "F")]
    axis: PathBuf,
    /// The table of positions
    #[arg(long, value_name = "CSV")]
    out: PathBuf,
    /// Where the axis's model is, if that is a folder [default: the model that the axis names]
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    table: TableOptions,
    /// A folder that stands in for the study's pinned downloads
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let file = SavedAxis::file_at(&args.axis);
    let (axis, cache, settings) =
        (SavedAxis::read(&file)?, Cache::standard()?, args.table.settings(&args.input)?);
    let (corpus, inputs) = settings.corpus.read_unjudged(args.data.as_deref(), &cache)?;
    check_output(&args.out, inputs.iter().chain([&file, &args.input]))?;

    let (name, commit) = axis.model_to_open(args.model)?;
    let download = DownloadOptions { revision: args.download.revision.clone().or(commit), ..args.download };
    let model = args.compute.open(&name, &download).with_context(|| format!("cannot open {name}"))?;
    let placed = axis.score(&corpus, &ModelSource::new(&model)?, &cache, meter())?;

    let header = ["id", "question", "author", "stance", "position", "centre", "axis_verdict", "axis_run"];
    let (mut table, verdict, run) =
        (TableWriter::new(&[], &header), axis.verdict.to_string(), format!("run-{}", axis.run));
    for (passage, Placed { position, centre }) in corpus.passages().iter().zip(&placed) {
        let [author, stance] =
            [&passage.author, &passage.stance].map(|cell| cell.as_deref().unwrap_or_default());
        table.row(&[
            &passage.id,
            &passage.question,
            author,
            stance,
            &format!("{position:?}"),
            &centre.to_string(),
            &verdict,
            &run,
        ]);
    }
    // Without the byte order mark, like the study's own positions.csv.
    write_atomically(&args.out, table.finish().trim_start_matches('\u{feff}').as_bytes())?;

    let mut lines = vec![format!(
        "Placed {} passages on the axis of the {} reading at block {}. A positive position is toward “{}”.",
        placed.len(),
        axis.reading,
        axis.layer,
        axis.toward
    )];
    if let alone @ 1.. = placed.iter().filter(|own| own.centre == Centre::AllQuestions).count() {
        lines.push(format!("Passages that stand alone on a question that the study lacks ({alone}) keep that question's own pull."));
    }
    if axis.verdict != Verdict::Passed {
        lines
            .push(format!("The axis ended as “{verdict}” in its study, so these positions are no findings."));
    }
    lines.push(format!("Wrote {}", args.out.display()));
    let positions = corpus
        .passages()
        .iter()
        .zip(&placed)
        .map(|(own, placed)| json!({"id": own.id, "position": placed.position}));
    let json = json!({
        "passages": placed.len(),
        "reading": axis.reading,
        "layer": axis.layer,
        "toward": axis.toward,
        "verdict": axis.verdict,
        "positions": positions.collect::<Vec<_>>(),
        "out": args.out.to_string_lossy(),
    });
    Ok(Outcome::new(lines, json))
}
