use std::path::PathBuf;

use anyhow::{Result, ensure};
use dissensus::store::write_atomically;
use serde_json::json;

use super::Outcome;

/// The header and the first nine questions of the bundled study.
const SAMPLE_LINES: usize = 37;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write into
    dir: PathBuf,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let sample: String =
        include_str!("../../assets/demo/passages.csv").split_inclusive('\n').take(SAMPLE_LINES).collect();
    let [study, table] = ["study.toml", "passages.csv"].map(|name| args.dir.join(name));
    for file in [&study, &table] {
        ensure!(
            !file.exists(),
            "{} exists already, and nothing was written; choose another folder",
            file.display()
        );
    }
    write_atomically(&study, include_bytes!("../../assets/study.toml"))?;
    write_atomically(&table, sample.as_bytes())?;
    let lines = vec![
        format!(
            "Wrote {} and {}. Put your own passages in the table, then run:",
            study.display(),
            table.display()
        ),
        format!("  dissensus corpus check {}", study.display()),
        format!("  dissensus study {} --out {}", study.display(), args.dir.join("report").display()),
    ];
    Ok(Outcome::new(lines, json!({"study": study.to_string_lossy(), "passages": table.to_string_lossy()})))
}
