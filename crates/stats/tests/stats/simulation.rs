//! Error rates of the whole comparison. `cargo xtask reproduce simulations` prints the docs' tables.
#![allow(clippy::print_stdout, reason = "the figures go into the docs")]

use dissensus_stats::{Design, Pair, Settings, Verdict};
use ndarray::s;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use crate::world::{CROWD, FEW_WORKS, MANY_AUTHORS, RIVALS, Shape, World};

const SHAPES: [Shape; 4] = [RIVALS, FEW_WORKS, MANY_AUTHORS, CROWD];
const RUNS: u64 = 2_000;
const PLANTED: f64 = 0.04;

fn design(world: &World, seed: u64) -> Design {
    world.design(&Settings { flips: 999, seed, ..Settings::default() })
}

/// Whether a one-sided two-sample t-test over all pairs rejects at the first layer.
fn t_test_rejects(world: &World) -> bool {
    let [same, different] = [false, true].map(|kind| -> Vec<f64> {
        world
            .pairs
            .iter()
            .zip(world.gaps.column(0))
            .filter(|(p, _)| p.different == kind)
            .map(|(_, &gap)| gap)
            .collect()
    });
    let (m, n) = (same.len() as f64, different.len() as f64);
    let pooled = ((m - 1.0) * (&same).variance() + (n - 1.0) * (&different).variance()) / (m + n - 2.0);
    let t = (different.mean() - same.mean()) / (pooled * (1.0 / m + 1.0 / n)).sqrt();
    StudentsT::new(0.0, 1.0, m + n - 2.0).unwrap().sf(t) <= 0.05
}

fn percent<T>(runs: &[T], counts: impl Fn(&T) -> bool) -> f64 {
    100.0 * runs.iter().filter(|run| counts(run)).count() as f64 / runs.len() as f64
}

#[test]
fn without_a_stance_effect_false_positives_stay_under_seven_percent() {
    println!("\n| Design | t-test | One layer | Any of 6 layers | Gate |\n|---|---|---|---|---|");
    for shape in SHAPES {
        let run = |seed| {
            let world = World::new(shape, 6, seed);
            let gate = design(&world, seed).gate(&[world.gaps.view()]).unwrap().remove(0);
            let any = gate.layers.iter().any(|layer| layer.estimate.p_adjusted <= 0.05);
            [t_test_rejects(&world), gate.layers[0].estimate.p <= 0.05, any, gate.verdict == Verdict::Passed]
        };
        let runs: Vec<_> = (0..RUNS).into_par_iter().map(run).collect();
        let [t_test, one, any, gate] = [0, 1, 2, 3].map(|test| percent(&runs, |run| run[test]));
        println!("| {} | {t_test:.1}% | {one:.1}% | {any:.1}% | {gate:.1}% |", shape.name);
        assert!(one <= 7.0 && any <= 7.0 && gate <= 7.0, "{}", shape.name);
        assert!(one >= 2.0, "{}: a test that never rejects proves nothing", shape.name);
    }
}

#[test]
fn a_planted_effect_is_found_and_covered() {
    println!(
        "\n| Design | Planted | Mean estimate | Found | t-test | Covered | Detectable |\n|---|---|---|---|---|---|---|"
    );
    for shape in SHAPES {
        let run = |seed| {
            let mut world = World::new(shape, 1, seed);
            world.plant(0, PLANTED);
            let design = design(&world, seed);
            let estimate = design.compare(world.gaps.slice(s![.., ..1])).unwrap()[0];
            (estimate, t_test_rejects(&world), design.detectable_effect())
        };
        let runs: Vec<_> = (RUNS..2 * RUNS).into_par_iter().map(run).collect();
        let planted = PLANTED / runs.iter().map(|run| run.0.deviation).mean();
        let estimated = runs.iter().map(|run| run.0.effect).mean();
        let detectable = runs.iter().filter_map(|run| run.2).mean();
        let (found, t_test) = (percent(&runs, |run| run.0.p <= 0.05), percent(&runs, |run| run.1));
        let covered = percent(&runs, |run| (run.0.ci[0]..=run.0.ci[1]).contains(&planted));
        println!(
            "| {} | {planted:.2} | {estimated:.2} | {found:.1}% | {t_test:.1}% | {covered:.1}% | {detectable:.2} |",
            shape.name
        );
        assert!(covered >= 90.0 && (estimated - planted).abs() < 0.03, "{}", shape.name);
        assert!(found >= if planted > 1.2 * detectable { 80.0 } else { 15.0 }, "{}", shape.name);
    }
}

#[test]
fn the_detectable_effect_is_found_four_times_in_five() {
    println!("\n| Design | Noise independent in each pair | Noise shared through passages |\n|---|---|---|");
    for shape in SHAPES {
        let rate = |is_independent: bool| {
            let run = |seed| {
                let (mut world, mut random) = (World::new(shape, 1, seed), ChaCha8Rng::seed_from_u64(!seed));
                if is_independent {
                    world.gaps.mapv_inplace(|_| random.sample(StandardNormal));
                }
                let design = design(&world, seed);
                let size =
                    design.detectable_effect()? * design.compare(world.gaps.view()).unwrap()[0].deviation;
                for (pair, gap) in world.pairs.iter().zip(&mut world.gaps) {
                    *gap += if pair.different { size } else { 0.0 };
                }
                Some(design.compare(world.gaps.view()).unwrap()[0].p <= 0.05)
            };
            percent(&(0..RUNS).into_par_iter().filter_map(run).collect::<Vec<_>>(), |&found| found)
        };
        let [independent, shared] = [true, false].map(rate);
        println!("| {} | {independent:.1}% | {shared:.1}% |", shape.name);
        assert!((74.0..=86.0).contains(&independent) && shared >= 74.0, "{}", shape.name);
    }
}

#[test]
fn an_effect_in_the_other_pairings_is_not_taken_for_one_pairings() {
    println!("\n| Design | The largest pairing | A small one |\n|---|---|---|");
    for shape in [RIVALS, FEW_WORKS, MANY_AUTHORS] {
        let rate = |authors: [usize; 2]| {
            let run = |seed| {
                let mut world = World::new(shape, 1, seed);
                let joins = |pair: &Pair| authors.iter().all(|&author| pair.authors.contains(&Some(author)));
                let (inside, before): (Vec<bool>, _) =
                    (world.pairs.iter().map(joins).collect(), world.gaps.clone());
                world.plant(0, PLANTED);
                (0..inside.len())
                    .filter(|&at| inside[at])
                    .for_each(|at| world.gaps[[at, 0]] = before[[at, 0]]);
                let within = design(&world, seed).within(|at| inside[at]).ok()?;
                Some(within.compare(world.gaps.view()).unwrap()[0].p <= 0.05)
            };
            percent(&(0..RUNS).into_par_iter().filter_map(run).collect::<Vec<_>>(), |&rejects| rejects)
        };
        let [large, small] = [[0, 1], [2, 3]].map(rate);
        println!("| {} | {large:.1}% | {small:.1}% |", shape.name);
        assert!((0.5..=7.0).contains(&large) && small <= 7.0, "{}", shape.name);
    }
}
