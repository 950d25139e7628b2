//! The same comparison, written out with dense columns, Gram-Schmidt and every flip in turn.

use std::collections::BTreeSet;

use dissensus_stats::{AuthorEffects, Design, Pair, Settings};
use ndarray::Array1;
use proptest::prelude::*;

use crate::world::{Shape, World};

/// Columns are multiplied by the root of the weight, which makes least squares ordinary.
struct Oracle<'a> {
    pairs: &'a [Pair],
    roots: Array1<f64>,
    basis: Vec<Array1<f64>>,
}

impl<'a> Oracle<'a> {
    fn new(world: &'a World, design: &Design) -> Self {
        let roots = design.weights().iter().map(|weight| weight.sqrt()).collect();
        let mut oracle = Self { pairs: &world.pairs, roots, basis: Vec::new() };
        for question in world.pairs.iter().map(|pair| pair.question).collect::<BTreeSet<_>>() {
            oracle.control_for(oracle.column(|pair| f64::from(pair.question == question)));
        }
        for [a, b] in world.pairs.iter().map(|pair| pair.authors).collect::<BTreeSet<_>>() {
            if design.author_effects() == AuthorEffects::Pairing {
                oracle.control_for(
                    oracle.column(|pair| f64::from(pair.authors == [a, b] || pair.authors == [b, a])),
                );
            } else {
                for author in [a, b] {
                    oracle.control_for(oracle.column(|pair| f64::from(pair.authors.contains(&author))));
                }
            }
        }
        for covariate in &world.covariates {
            oracle.control_for(Array1::from(covariate.values.clone()) * &oracle.roots);
        }
        oracle
    }

    fn column(&self, value: impl Fn(&Pair) -> f64) -> Array1<f64> {
        self.pairs.iter().map(value).collect::<Array1<f64>>() * &self.roots
    }

    fn control_for(&mut self, column: Array1<f64>) {
        let left = self.residual(self.residual(column));
        if norm(&left) > 1e-7 {
            self.basis.push(&left / norm(&left));
        }
    }

    fn residual(&self, column: Array1<f64>) -> Array1<f64> {
        self.basis.iter().fold(column, |left, unit| &left - unit * unit.dot(&left))
    }

    /// The one-sided p of a gap from which the controls are already taken.
    fn p(&self, contrast: &Array1<f64>, gap: &Array1<f64>, questions: usize) -> f64 {
        let statistic = |flip: usize| {
            let signs: Array1<f64> =
                self.pairs.iter().map(|pair| [1.0, -1.0][flip >> pair.question & 1]).collect();
            let flipped = self.residual(contrast * signs);
            if norm(&flipped) < 1e-6 { 0.0 } else { flipped.dot(gap) / norm(&flipped) }
        };
        let least = statistic(0) - 1e-10;
        (0..1 << questions).filter(|&flip| statistic(flip) >= least).count() as f64
            / f64::from(1 << questions)
    }
}

fn norm(column: &Array1<f64>) -> f64 {
    column.dot(column).sqrt()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]

    #[test]
    fn effect_p_and_interval_equal_the_brute_force_ones(authors in prop::sample::select(&[0, 3, 5, 40][..]), seed: u64) {
        let shape = Shape { name: "", questions: 8, passages: (5, 8), authors, works_per_author: 3 };
        let mut world = World::new(shape, 1, seed);
        world.plant(0, 0.03);
        let design = Design::new(&world.pairs, &world.covariates, &Settings::default()).unwrap();
        let estimate = design.compare(world.gaps.view()).unwrap()[0];

        let oracle = Oracle::new(&world, &design);
        let contrast = oracle.residual(oracle.column(|pair| f64::from(pair.different)));
        let gap = oracle.residual(&world.gaps.column(0) * &oracle.roots);
        let deviation = norm(&gap) / norm(&oracle.roots);
        prop_assert!((estimate.effect - contrast.dot(&gap) / contrast.dot(&contrast) / deviation).abs() < 1e-8);
        prop_assert_eq!(estimate.p, oracle.p(&contrast, &gap, 8).max(design.smallest_p()));

        // Just outside either end the test rejects that effect, and just inside it does not.
        let limit = norm(&oracle.roots) / norm(&contrast);
        for (end, side) in estimate.ci.into_iter().zip([1.0, -1.0]).filter(|(end, _)| end.abs() < limit - 1e-6) {
            let p_at = |effect: f64| oracle.p(&contrast, &((&gap - &contrast * (effect * deviation)) * side), 8);
            prop_assert!(p_at(end - side * 1e-6) <= 0.025 && p_at(end + side * 1e-6) > 0.025);
        }
    }
}
