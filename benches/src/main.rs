//! Times dissensus beside its peers in one run, and checks that all compute the same thing.
//! `cargo xtask bench` starts it, as `side-by-side PYTHON FOLDER PART [DATA]`.
#![allow(clippy::print_stdout, reason = "a command")]

mod blocks;
mod causal;
mod commands;
mod comparison;
mod consistency;
mod dictionaries;
mod generation;
mod lengths;
mod lens;
mod lens_curve;
mod matching;
mod module;
mod precision;
mod process;
mod proposals;
mod published_recipe;
mod readings;
mod scale;
mod streaming;
mod studies;
mod whole_study;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use dissensus::corpus::{Encoding, Passage, Sample, read_texts};
use dissensus::model::{Dtype, HubOptions, Model, Placement};
use dissensus::store::Cache;
use dissensus::study::{Settings, Study};
use dissensus::tensor::{Layout, TensorWriter};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// A group, a name, and the work.
type Part<'a> = (&'a str, &'a str, &'a dyn Fn() -> Result<()>);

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
    let (part, data) = (next()?, arguments.next());
    let data = data.as_deref();
    // A part is chosen by its own name or by its group's.
    let parts: [Part<'_>; 28] = [
        // First, while this process has used no memory.
        ("all", "scale", &|| scale::run(&peers.folder)),
        ("all", "comparison", &|| comparison::run(&peers)),
        ("all", "readings", &|| readings::run(&peers, &model()?, &argkp(data)?)),
        ("all", "module", &|| module::run(&peers, &model()?, &argkp(data)?)),
        ("all", "precision", &|| precision::run(&peers, &argkp(data)?)),
        ("all", "lens", &|| lens::run(&peers, &model()?, &argkp(data)?)),
        ("all", "dictionaries", &|| dictionaries::run(&peers, &model()?, &argkp(data)?)),
        ("all", "lengths", &|| lengths::run(&peers, &wikitext(data)?)),
        ("all", "generation", &|| generation::run(&peers)),
        ("all", "study", &|| whole_study::run(&peers)),
        ("all", "commands", &|| commands::run(&peers, &wikitext(data)?, &argkp(data)?)),
        ("all", "blocks", &|| blocks::run(&peers)),
        ("all", "matching", &|| matching::beside_scipy(&peers)),
        ("matching-wide", "", &matching::wide),
        ("streaming", "", &|| streaming::run(&peers)),
        ("growth", "", &|| studies::growth(&peers, &argkp(data)?)),
        ("forecast", "", &|| studies::forecast(&peers)),
        ("gpu", "", &|| studies::gpu(&peers)),
        ("lens-curve", "", &|| lens_curve::run(&model()?, &wikitext(data)?)),
        ("consistency", "published", &consistency::published),
        ("consistency", "synthetic", &consistency::synthetic),
        ("consistency", "real", &|| consistency::real(&model()?, &wikitext(data)?, &peers.folder)),
        ("propose", "song", &|| proposals::song(data)),
        ("propose", "argkp", &|| proposals::argkp(&argkp(data)?)),
        ("propose", "growth", &|| proposals::growth(data)),
        ("causal", "small", &|| causal::small(&peers)),
        ("causal", "scaling", &causal::scaling),
        ("causal", "largest", &causal::largest),
    ];
    let is_chosen = |group: &str, name: &str| {
        let own = if group == "all" { name.to_owned() } else { format!("{group}-{name}") };
        part == Path::new(group) || part == Path::new(&own)
    };
    let chosen: Vec<_> = parts.iter().filter(|(group, name, _)| is_chosen(group, name)).collect();
    ensure!(!chosen.is_empty(), "there is no part {}", part.display());
    std::fs::create_dir_all(&peers.folder)?;
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let facts =
        ["model name", "cpu family"].map(|key| processors.lines().find_map(|line| line.strip_prefix(key)));
    let [name, family] = facts.map(|fact| fact.unwrap_or_default().trim_start_matches(['\t', ' ', ':']));
    println!("On {} cores of {name}, family {family}", std::thread::available_parallelism()?);
    // One part's failure should not cost the rest of a long run.
    let failure = |(group, name, run): &Part<'_>| Some(format!("{group} {name}: {:#}", run().err()?));
    let failures: Vec<String> =
        chosen.into_iter().filter_map(failure).inspect(|said| println!("{said}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn wikitext(data: Option<&Path>) -> Result<Vec<String>> {
    let file = data.context("this needs --data, for the text")?.join("text/wikitext-2.jsonl");
    Ok(read_texts(&file, Encoding::default())?)
}

fn model() -> Result<Model> {
    open(MODEL, Dtype::F32)
}

fn open(name: &str, dtype: Dtype) -> Result<Model> {
    Ok(Model::open(name, &HubOptions::default(), Placement { dtype, ..Placement::CPU })?)
}

fn argkp(data: Option<&Path>) -> Result<Vec<Passage>> {
    let file = in_checkout("fixtures/argkp/study.toml");
    let study = Study::load(
        Settings { sample: Sample::default(), ..Settings::read(&file)? },
        data,
        &Cache::standard()?,
    )?;
    Ok(study.corpus().passages().to_vec())
}

/// Writes f32 tables, each with its width, for a peer to read.
fn write_tables(file: &Path, tables: &[(&str, usize, &[f32])]) -> Result<()> {
    let layouts =
        tables.iter().map(|(name, width, values)| Layout::of::<f32>(*name, &[values.len() / width, *width]));
    let mut writer = TensorWriter::create(file, layouts.collect(), &Default::default())?;
    tables.iter().try_for_each(|(name, _, values)| writer.write(name, 0, values))?;
    Ok(writer.finish()?)
}

impl Peers {
    /// The JSON that a script prints last.
    fn ask(&self, script: &str, input: &Path, arguments: &[&str]) -> Result<serde_json::Value> {
        let mut command = Command::new(&self.python);
        command.arg(in_checkout("benches/peers").join(script)).arg(input).args(arguments);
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

/// A figure that a peer must have given.
fn number(peer: &serde_json::Value, name: &str) -> Result<f64> {
    peer[name].as_f64().with_context(|| format!("the peer gave no {name}"))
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
    // `f64::max` would pass over a NaN.
    ensure!(ours.iter().all(|value| value.is_finite()), "our values are not all finite");
    let largest = |values: &mut dyn Iterator<Item = f64>| values.map(f64::abs).fold(0.0, f64::max);
    let error =
        largest(&mut ours.iter().zip(&theirs).map(|(a, b)| a - b)) / largest(&mut theirs.iter().copied());
    ensure!(error < 1e-4, "the peer computed something else: relative difference {error:.1e}");
    Ok(error)
}

/// Each row's distance from the row of `exact` over that one's length, averaged.
fn relative_error(found: &[f32], exact: &[f32], width: usize) -> Result<f32> {
    ensure!(found.len() == exact.len(), "there are {} values for {}", found.len(), exact.len());
    let of_row = |(found, exact): (&[f32], &[f32])| {
        let apart: f32 = found.iter().zip(exact).map(|(a, b)| (a - b).powi(2)).sum();
        (apart / exact.iter().map(|value| value * value).sum::<f32>()).sqrt()
    };
    Ok(found.chunks(width).zip(exact.chunks(width)).map(of_row).sum::<f32>() / (exact.len() / width) as f32)
}
