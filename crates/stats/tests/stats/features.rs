//! The sparse stance index against the dense comparison, and the screen's error rate.
#![allow(clippy::print_stdout, reason = "the figures go into the docs")]

use dissensus_stats::{Design, Passages, Screen, ScreenSettings, Settings, SparseColumns, SparseRows};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::world::{CROWD, FEW_WORKS, MANY_AUTHORS, RIVALS, Shape, World};

/// Features that owe nothing to stance: each fires at its own rate, more for one author or one
/// question, with log-normal values of the given spread.
fn features(world: &World, count: u32, rates: std::ops::Range<f64>, spread: f32, seed: u64) -> SparseColumns {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let habits: Vec<(f64, usize)> =
        (0..count).map(|_| (random.random_range(rates.clone()), random.random_range(0..6))).collect();
    let mut rows = SparseRows::default();
    for passage in &world.passages {
        rows.push((0..count).zip(&habits).filter_map(|(feature, &(rate, favourite))| {
            let is_favoured = if feature % 2 == 0 {
                passage.author == Some(favourite)
            } else {
                passage.question % 6 == favourite
            };
            let fires = random.random::<f64>() < rate * if is_favoured { 4.0 } else { 1.0 };
            fires.then(|| (feature, (spread * random.sample::<f32, _>(StandardNormal)).exp()))
        }));
    }
    rows.to_columns()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

    #[test]
    fn the_sparse_index_is_the_dense_effect(authors in prop::sample::select(&[0, 4, 40][..]), seed: u64) {
        let world = World::new(Shape { authors, works_per_author: 3, ..FEW_WORKS }, 1, seed);
        let design = Design::new(&world.pairs, &world.covariates, &Settings::default()).unwrap();
        let table = features(&world, 40, 0.0..0.4, 1.0, seed);
        let index = design.stance_index(&table, &world.members).unwrap();
        let dense = design.effects(table.gaps(&(0..index.len() as u32).collect::<Vec<_>>(), &world.members).view()).unwrap();
        prop_assert!(!index.is_empty() && index.len() == dense.len());
        prop_assert!(index.iter().zip(dense).all(|(sparse, dense)| (sparse - dense).abs() < 1e-7));
    }
}

fn screen(world: &World, shape: Shape, seed: u64) -> Screen {
    let half = |choose: bool| {
        let kept: Vec<usize> = (0..world.pairs.len())
            .filter(|&at| (world.pairs[at].question < shape.questions * 35 / 100) == choose)
            .collect();
        let mut covariates = world.covariates.clone();
        covariates
            .iter_mut()
            .for_each(|covariate| covariate.values = kept.iter().map(|&at| covariate.values[at]).collect());
        let pairs: Vec<_> = kept.iter().map(|&at| world.pairs[at]).collect();
        let members: Vec<_> = kept.iter().map(|&at| world.members[at]).collect();
        let passages = Passages { members: &members, texts: &Vec::from_iter(0..world.passages.len()) };
        let settings = Settings { flips: 1_999, seed, ..Settings::default() };
        Some((Design::of_passages(&pairs, passages, &covariates, &settings).ok()?, members))
    };
    let (characters, lengths) =
        (features(world, 30, 0.3..1.0, 0.3, !seed), features(world, 1, 1.0..1.1, 0.5, !seed));
    Screen {
        choose: half(true).unwrap(),
        judge: half(false).unwrap(),
        characters,
        lengths,
        settings: ScreenSettings::default(),
    }
}

#[test]
fn simulation_without_stance_few_runs_report_any_feature() {
    const RUNS: u64 = 500;
    println!("\n| Features | Design | Any significant | Any survives |\n|---|---|---|---|");
    for (name, rates, spread) in
        [("dense", 0.5..1.0, 0.3), ("sparse", 0.005..0.05, 0.3), ("heavy-tailed", 0.02..0.5, 2.0)]
    {
        for shape in [RIVALS, CROWD] {
            let run = |seed| {
                let world = World::new(shape, 1, seed);
                let found = screen(&world, shape, seed)
                    .run(&[&features(&world, 300, rates.clone(), spread, seed)])
                    .unwrap()
                    .candidates
                    .remove(0);
                [found.iter().any(|c| c.held_out.p_adjusted <= 0.05), found.iter().any(|c| c.survives)]
            };
            let runs: Vec<[bool; 2]> = (0..RUNS).into_par_iter().map(run).collect();
            let [significant, survives] =
                [0, 1].map(|at| 100.0 * runs.iter().filter(|run| run[at]).count() as f64 / RUNS as f64);
            println!("| {name} | {} | {significant:.1}% | {survives:.1}% |", shape.name);
            assert!(survives <= 5.0, "{name}, {}", shape.name);
        }
    }
}

#[test]
fn an_effect_in_one_pairing_shows_there_and_not_elsewhere() {
    let mut world = World::new(Shape { questions: 200, authors: 3, ..MANY_AUTHORS }, 1, 0);
    let pairs = world.pairs.clone();
    let between =
        |at: usize, a, b| pairs[at].authors.contains(&Some(a)) && pairs[at].authors.contains(&Some(b));
    (0..pairs.len())
        .filter(|&at| pairs[at].different && between(at, 0, 1))
        .for_each(|at| world.gaps[[at, 0]] += 0.2);
    let design = Design::new(&pairs, &world.covariates, &Settings::default()).unwrap();
    let coefficient = |b| {
        let estimate = design.within(|at| between(at, 0, b)).unwrap().compare(world.gaps.view()).unwrap()[0];
        estimate.ci.map(|end| end * estimate.deviation)
    };
    let ([low, high], [other_low, other_high]) = (coefficient(1), coefficient(2));
    assert!(0.1 < low && low < 0.2 && 0.2 < high && other_low < 0.0 && 0.0 < other_high && other_high < 0.1);
}
