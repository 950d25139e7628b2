//! Matching, verdicts, refusals and the split.

use dissensus_stats::{Covariate, Design, Error, Pair, Settings, Split, Verdict};
use ndarray::{Array2, s};
use proptest::prelude::*;

use crate::world::{CROWD, RIVALS, Shape, World};

fn design(world: &World) -> Design {
    Design::new(&world.pairs, &world.covariates, &Settings::default()).unwrap()
}

fn shift_wording(world: &mut World, by: f64) {
    for (pair, value) in world.pairs.iter().zip(&mut world.covariates[0].values) {
        *value += if pair.different { by } else { 0.0 };
    }
}

#[test]
fn matching_balances_the_kinds_and_works_share_one_unit() {
    let mut world = World::new(RIVALS, 1, 1);
    shift_wording(&mut world, 0.1);
    let design = design(&world);
    let matching = design.matching();
    assert!(matching.balanced && matching.balance[0].before > 0.3);
    assert!(matching.balance.iter().all(|balance| balance.after.abs() < 0.1));

    let kept: Vec<_> =
        world.pairs.iter().zip(design.weights()).filter(|(_, weight)| **weight > 0.0).collect();
    assert_eq!(world.pairs.len() - kept.len(), matching.dropped_same + matching.dropped_different);
    assert!(kept.iter().any(|(_, weight)| **weight < 1.0));
    // The heaviest questions are scaled down.
    let units = kept.iter().map(|(Pair { works: [a, b], .. }, _)| {
        let group = kept.iter().filter(|(other, _)| other.works == [*a, *b] || other.works == [*b, *a]);
        group.map(|(_, weight)| **weight).sum::<f64>()
    });
    let units: Vec<f64> = units.collect();
    let whole = units.iter().filter(|unit| (**unit - 1.0).abs() < 1e-12).count();
    assert!(units.iter().all(|&unit| unit < 1.0 + 1e-12) && whole > units.len() * 3 / 4, "{whole}");
}

#[test]
fn the_oddness_of_either_side_has_no_bearing_on_the_effect() {
    for seed in 0..20 {
        let mut world = World::new(Shape { authors: 0, passages: (3, 9), ..CROWD }, 1, seed);
        world.covariates.clear();
        // Any amount for each side of each question, for each of a pair's passages.
        let oddness = |at: usize| ((world.passages[at].question * 2 + at % 2) as f64 * 1.7).sin();
        let gaps = Array2::from_shape_fn((world.pairs.len(), 1), |(at, _)| {
            world.members[at].map(oddness).iter().sum()
        });
        let effect = world.design(&Settings::default()).effects(gaps.view()).unwrap()[0];
        assert!(effect.abs() < 1e-9, "{seed}: {effect}");
    }
}

#[test]
fn kinds_that_do_not_overlap_are_reported_as_unbalanced() {
    let mut world = World::new(CROWD, 1, 1);
    shift_wording(&mut world, 5.0);
    let design = design(&world);
    assert!(!design.matching().balanced && design.weights().iter().all(|&weight| weight == 1.0));
}

#[test]
fn the_gate_ends_in_each_of_its_verdicts() {
    let verdict = |shape, plants: &[usize]| {
        let mut world = World::new(shape, 3, 2);
        plants.iter().for_each(|&layer| world.plant(layer, 0.1));
        if plants.contains(&0) {
            let first = world.gaps.slice(s![.., ..1]).to_owned();
            world.gaps.assign(&first);
        }
        let outcome = design(&world).gate(&[world.gaps.view()]).unwrap().remove(0);
        (outcome.verdict, outcome.peak)
    };
    assert_eq!(verdict(CROWD, &[1]), (Verdict::Passed, 1));
    assert_eq!(verdict(CROWD, &[0]), (Verdict::WordingOnly, 0));
    assert_eq!(verdict(Shape { questions: 100, ..CROWD }, &[]).0, Verdict::Failed);
    assert_eq!(verdict(Shape { questions: 4, ..CROWD }, &[1]).0, Verdict::Underpowered);
}

#[test]
fn a_gap_that_the_controls_explain_has_no_effect() {
    let world = World::new(RIVALS, 1, 3);
    let wording = &world.covariates[0].values;
    let gaps = Array2::from_shape_fn((wording.len(), 3), |(pair, column)| {
        [0.0, 0.3, 2.0 * wording[pair] + 1.0][column]
    });
    for estimate in design(&world).compare(gaps.view()).unwrap() {
        assert_eq!((estimate.effect, estimate.p, estimate.p_adjusted), (0.0, 1.0, 1.0));
    }
}

#[test]
fn results_depend_on_neither_threads_nor_units_nor_repeated_controls() {
    let mut world = World::new(RIVALS, 40, 4);
    let on_threads = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| design(&world).compare(world.gaps.view()).unwrap())
    };
    let estimates = on_threads(1);
    assert_eq!(estimates, on_threads(3));

    let doubled = world.covariates[0].values.iter().map(|value| 2.0 * value).collect();
    for values in [doubled, vec![0.1; world.pairs.len()]] {
        world.covariates.push(Covariate { name: "redundant".into(), values, match_on: false });
    }
    let rescaled = design(&world).compare((&world.gaps * 1e-7).view()).unwrap();
    for (a, b) in estimates.iter().zip(rescaled) {
        assert!((a.effect - b.effect).abs() < 1e-9 && a.p_adjusted == b.p_adjusted && a.p <= a.p_adjusted);
    }
}

#[test]
fn unusable_designs_and_gaps_are_refused() {
    let mut world = World::new(RIVALS, 1, 5);
    world.gaps[[7, 0]] = f64::NAN;
    assert!(matches!(design(&world).compare(world.gaps.view()), Err(Error::NotFinite { pair: 7, .. })));
    assert!(matches!(design(&world).compare(world.gaps.slice(s![1.., ..])), Err(Error::Rows { .. })));

    let with_sides = |side: fn(usize) -> bool| {
        let relabel =
            |pair: &Pair| Pair { different: pair.authors[0].map(side) != pair.authors[1].map(side), ..*pair };
        Design::new(&world.pairs.iter().map(relabel).collect::<Vec<_>>(), &[], &Settings::default()).err()
    };
    assert!(matches!(with_sides(|_| true), Some(Error::NoUsablePairs { different: 0, .. })));
    assert_eq!(with_sides(|author| author % 2 == 0), Some(Error::Confounded));
    assert!(Settings { alpha: f64::NAN, ..Settings::default() }.validate().is_err());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_work_lies_on_both_sides_of_a_split(
        works in prop::collection::vec(prop::collection::vec(0..150_usize, 1..4), 1..30),
        seed: u64,
    ) {
        let split = Split::draw(&works, 1.0 / 3.0, seed);
        prop_assert_eq!(split.choose.len() + split.judge.len(), works.len());
        prop_assert!(!split.judge.is_empty());
        for (&chosen, &judged) in split.choose.iter().flat_map(|c| split.judge.iter().map(move |j| (c, j))) {
            prop_assert!(works[chosen].iter().all(|work| !works[judged].contains(work)));
        }
    }
}

#[test]
fn unrelated_questions_split_by_the_share() {
    let works: Vec<Vec<usize>> = (0..24).map(|question| vec![question]).collect();
    assert_eq!(Split::draw(&works, 1.0 / 3.0, 0).choose.len(), 8);
    assert_eq!(Split::choosing(vec![0], 2).shared_work(&[vec![4, 5], vec![5]]), Some(5));
}
