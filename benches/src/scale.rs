//! Time and memory at the sizes of the published dictionaries. It reads Linux's `/proc`.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use dissensus::dict::{Dictionary, OpenOptions, SparseCoder};
use dissensus::stats::{Design, Settings, SparseRows};
use dissensus::tch::{Device, Tensor, kind};
use dissensus::tensor::{Layout, TensorWriter, to_vec};
use dissensus_benches::Comparison;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::process::gigabytes;

const FEATURES: usize = 262_144;

pub(crate) fn run(folder: &Path) -> Result<()> {
    index()?;
    let folder = folder.join("true-size");
    let measured = true_size(&folder);
    std::fs::remove_dir_all(folder)?;
    measured
}

/// The seconds that `work` takes, and the most gigabytes that the process then holds outside mapped files.
fn measure<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, f64, T)> {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let samples = std::iter::repeat_with(|| {
                std::thread::sleep(Duration::from_millis(2));
                gigabytes(std::process::id(), "RssAnon:")
            });
            samples.take_while(|_| !done.load(Ordering::Relaxed)).flatten().fold(f64::NAN, f64::max)
        });
        let start = Instant::now();
        let (result, seconds) = (work(), start.elapsed().as_secs_f64());
        done.store(true, Ordering::Relaxed);
        Ok((seconds, watcher.join().unwrap_or(f64::NAN), result?))
    })
}

fn index() -> Result<()> {
    const PASSAGES_PER_QUESTION: usize = 40;
    let (study, mut random) = (Comparison::new(10_000, true), ChaCha8Rng::seed_from_u64(0));
    let mut member = |question: usize| {
        question * PASSAGES_PER_QUESTION + 2 * random.random_range(0..PASSAGES_PER_QUESTION / 2)
    };
    let members: Vec<[usize; 2]> =
        study.pairs.iter().map(|pair| [member(pair.question), member(pair.question) + 1]).collect();
    let design = Design::new(&study.pairs, &study.covariates, &Settings::default())?;
    println!("\nThe stance index of {FEATURES} features over {} pairs of 2,000 passages", members.len());
    for active in [512, 2_048, 8_192] {
        let stride = (FEATURES / active) as u32;
        let mut row = |_| {
            (0..active as u32)
                .map(|at| (at * stride + random.random_range(0..stride), random.random::<f32>()))
                .collect::<Vec<_>>()
        };
        let rows: SparseRows = (0..2_000).map(&mut row).collect();
        let (seconds, peak, _) = measure(|| Ok(design.stance_index(&rows.to_columns(), &members)?))?;
        println!("  {:>9} non-zeros: {seconds:.2} s, {peak:.2} GB", rows.entries().len());
    }
    Ok(())
}

/// A layer of Gemma Scope 2 for Gemma-3-27B, with random weights.
fn true_size(folder: &Path) -> Result<()> {
    const WIDTH: usize = 5_376;
    const TOKENS: i64 = 2_048;
    let file = folder.join("params.safetensors");
    let shapes: [(&str, &[usize]); 5] = [
        ("w_enc", &[WIDTH, FEATURES]),
        ("w_dec", &[FEATURES, WIDTH]),
        ("b_enc", &[FEATURES]),
        ("threshold", &[FEATURES]),
        ("b_dec", &[WIDTH]),
    ];
    let mut writer = TensorWriter::create(
        &file,
        shapes.map(|(name, shape)| Layout::of::<f32>(name, shape)).into(),
        &Default::default(),
    )?;
    let pool = to_vec(&(Tensor::randn([1 << 23], kind::FLOAT_CPU) / (WIDTH as f64).sqrt()))?;
    for (name, rows, length) in [("w_enc", WIDTH, FEATURES), ("w_dec", FEATURES, WIDTH)] {
        (0..rows).try_for_each(|row| {
            writer.write(name, row, &pool[row * 104_729 % (pool.len() - length)..][..length])
        })?;
    }
    for (name, value, length) in
        [("b_enc", 0.0_f32, FEATURES), ("threshold", 3.5, FEATURES), ("b_dec", 0.0, WIDTH)]
    {
        writer.write(name, 0, &vec![value; length])?;
    }
    writer.finish()?;
    drop(pool);

    let (seconds, peak, active) = measure(|| {
        let dictionary = Dictionary::open(&folder.to_string_lossy(), &OpenOptions::default(), Device::Cpu)?;
        let x = Tensor::randn([TOKENS, WIDTH as i64], kind::FLOAT_CPU);
        let features = dictionary.encode(&x)?;
        Ok(dictionary.decode(&features, &x).map(|_| features.values.numel())?)
    })?;
    println!("\nOne layer of {WIDTH} by {FEATURES}, a file of {:.1} GB", file.metadata()?.len() as f64 / 1e9);
    println!(
        "  {TOKENS} tokens at L0 {:.0}: {seconds:.0} s, {peak:.2} GB beyond the mapped file",
        active as f64 / TOKENS as f64
    );
    Ok(())
}
