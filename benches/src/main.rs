//! Times dissensus beside its peers in one run, and checks that all compute the same thing.
//! `cargo xtask bench` starts it, as `side-by-side PYTHON FOLDER [DATA]`.
#![allow(clippy::print_stdout, reason = "a command")]

mod comparison;
mod readings;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// Runs the scripts in `benches/peers`.
struct Peers {
    python: PathBuf,
    folder: PathBuf,
}

fn main() -> Result<()> {
    dissensus::tensor::reuse_freed_memory();
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let mut next = || arguments.next().context("run this as `cargo xtask bench`");
    let peers = Peers { python: next()?, folder: next()? };
    std::fs::create_dir_all(&peers.folder)?;
    comparison::run(&peers)?;
    readings::run(&peers, arguments.next().as_deref())
}

impl Peers {
    /// The JSON that a script prints last.
    fn ask(&self, script: &str, input: &Path, arguments: &[&str]) -> Result<serde_json::Value> {
        let mut command = Command::new(&self.python);
        command
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(script))
            .arg(input)
            .args(arguments);
        // Some machines pin OpenBLAS to older kernels, which would slow NumPy.
        let output = command
            .env_remove("OPENBLAS_CORETYPE")
            .env_remove("OPENBLAS_L2_SIZE")
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "{script} failed");
        Ok(serde_json::from_str(String::from_utf8(output.stdout)?.lines().last().unwrap_or_default())?)
    }
}

/// The shortest of some runs, and the result of the last.
fn best_of<T>(runs: usize, mut work: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let mut timed = || {
        let start = Instant::now();
        work().map(|result| (start.elapsed().as_secs_f64(), result))
    };
    let first = timed()?;
    (1..runs).try_fold(first, |(best, _), _| timed().map(|(seconds, result)| (seconds.min(best), result)))
}

/// The largest difference between our values and a peer's, over the largest value.
fn disagreement(ours: &[f64], peer: &serde_json::Value) -> Result<f64> {
    let theirs: Vec<f64> = serde_json::from_value(peer.clone())?;
    ensure!(ours.len() == theirs.len(), "the peer returned {} values for {}", theirs.len(), ours.len());
    let largest = |values: &mut dyn Iterator<Item = f64>| values.map(f64::abs).fold(0.0, f64::max);
    let error =
        largest(&mut ours.iter().zip(&theirs).map(|(a, b)| a - b)) / largest(&mut theirs.iter().copied());
    ensure!(error < 1e-4, "the peer computed something else: relative difference {error:.1e}");
    Ok(error)
}
