//! The comparison beside vectorised NumPy, and its growth with the pairs.

use anyhow::Result;
use dissensus::stats::{Design, Estimate, Settings};
use dissensus_benches::{Comparison, LAYERS};

use crate::{Peers, best_of, disagreement, number, write_tables};

const PAIRS: usize = 100_000;

fn time(study: &Comparison) -> Result<(f64, Vec<Estimate>)> {
    best_of(5, || {
        Ok(Design::new(&study.pairs, &study.covariates, &Settings::default())?.compare(study.gaps.view())?)
    })
}

pub(crate) fn run(peers: &Peers) -> Result<()> {
    let study = Comparison::new(PAIRS, false);
    let file = peers.folder.join("comparison.safetensors");
    let controls = (0..PAIRS)
        .flat_map(|pair| study.covariates.iter().map(move |covariate| covariate.values[pair] as f32));
    let labels = study
        .pairs
        .iter()
        .flat_map(|p| [Some(p.question), Some(p.different.into()), p.authors[0], p.authors[1]]);
    let (controls, labels): (Vec<f32>, Vec<f32>) =
        (controls.collect(), labels.flatten().map(|label| label as f32).collect());
    let gaps: Vec<f32> = study.gaps.iter().map(|&gap| gap as f32).collect();
    write_tables(
        &file,
        &[("gaps", LAYERS, &gaps), ("controls", study.covariates.len(), &controls), ("pairs", 4, &labels)],
    )?;

    let (ours, estimates) = time(&study)?;
    let numpy = peers.ask("comparison.py", &file, &[])?;
    let theirs = number(&numpy, "seconds")?;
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
