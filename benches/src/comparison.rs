//! The comparison beside vectorised NumPy, and its growth with the pairs.

use anyhow::{Context, Result};
use dissensus::stats::{Design, Estimate, Settings};
use dissensus::tensor::{Layout, TensorWriter};
use dissensus_benches::{Comparison, LAYERS};

use crate::{Peers, best_of, disagreement};

const PAIRS: usize = 100_000;

fn time(study: &Comparison) -> Result<(f64, Vec<Estimate>)> {
    best_of(5, || {
        Ok(Design::new(&study.pairs, &study.covariates, &Settings::default())?.compare(study.gaps.view())?)
    })
}

pub(crate) fn run(peers: &Peers) -> Result<()> {
    let study = Comparison::new(PAIRS, false);
    let file = peers.folder.join("comparison.safetensors");
    let layouts = [("gaps", LAYERS), ("controls", study.covariates.len()), ("pairs", 4)];
    let layouts = layouts.map(|(name, width)| Layout::of::<f32>(name, &[PAIRS, width]));
    let mut writer = TensorWriter::create(&file, layouts.into(), &Default::default())?;
    let controls = (0..PAIRS)
        .flat_map(|pair| study.covariates.iter().map(move |covariate| covariate.values[pair] as f32));
    let labels = study
        .pairs
        .iter()
        .flat_map(|p| [Some(p.question), Some(p.different.into()), p.authors[0], p.authors[1]]);
    writer.write("gaps", 0, &study.gaps.iter().map(|&gap| gap as f32).collect::<Vec<_>>())?;
    writer.write("controls", 0, &controls.collect::<Vec<_>>())?;
    writer.write("pairs", 0, &labels.flatten().map(|label| label as f32).collect::<Vec<_>>())?;
    writer.finish()?;

    let (ours, estimates) = time(&study)?;
    let numpy = peers.ask("comparison.py", &file, &[])?;
    let theirs = numpy["seconds"].as_f64().context("no time")?;
    let error = disagreement(
        &estimates.iter().map(|estimate| estimate.effect).collect::<Vec<_>>(),
        &numpy["effects"],
    )?;
    println!("\nThe comparison: {PAIRS} pairs, {LAYERS} layers, 9,999 flips");
    println!(
        "  dissensus {ours:.3} s, NumPy {theirs:.3} s: {:.2} times; effects differ by {error:.0e}",
        theirs / ours
    );
    for pairs in [PAIRS / 2, PAIRS, PAIRS * 2, PAIRS * 4] {
        let [plain, matched] = [false, true].map(|matched| time(&Comparison::new(pairs, matched)));
        println!("  {pairs:>7} pairs: {:.3} s, and {:.3} s with matching", plain?.0, matched?.0);
    }
    Ok(())
}
