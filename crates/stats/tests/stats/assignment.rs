//! The matching against every permutation, and the chance level against random directions.

use std::collections::BTreeSet;

use dissensus_stats::{Assignment, chance_matching};
use proptest::prelude::*;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};

/// The best sum for the rows from `row` on, with the columns in `used` taken; `spare` rows may go without.
fn brute_force(matrix: &[f32], columns: usize, row: usize, used: u32, spare: usize) -> f64 {
    if row * columns == matrix.len() {
        return 0.0;
    }
    let with = |column: usize| {
        f64::from(matrix[row * columns + column])
            + brute_force(matrix, columns, row + 1, used | 1 << column, spare)
    };
    let without = spare.checked_sub(1).map(|spare| brute_force(matrix, columns, row + 1, used, spare));
    (0..columns).filter(|column| used & 1 << column == 0).map(with).chain(without).fold(f64::MIN, f64::max)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_permutation_is_better(rows in 1..7_usize, columns in 1..7_usize, levels in prop::collection::vec(-3..4, 36)) {
        let matrix: Vec<f32> = levels[..rows * columns].iter().map(|&level| level as f32 / 3.0).collect();
        let found = Assignment::of_matrix([rows, columns], &matrix);
        let best = brute_force(&matrix, columns, 0, 0, rows.saturating_sub(columns));
        prop_assert!((found.mean() * rows.min(columns) as f64 - best).abs() < 1e-6);
        prop_assert!(found.pairs.iter().all(|&(row, column, score)| matrix[row * columns + column] == score));
        let (own, others): (BTreeSet<_>, BTreeSet<_>) = found.pairs.iter().map(|pair| (pair.0, pair.1)).unzip();
        prop_assert_eq!([found.pairs.len(), own.len(), others.len()], [rows.min(columns); 3]);
    }
}

#[test]
fn rows_that_all_want_the_same_columns_are_matched_in_order() {
    // By the rearrangement inequality the diagonal is the one best, and no shortlist but the last few holds it.
    let matrix: Vec<f32> = (0..300 * 300).map(|at| (at / 300 * (at % 300)) as f32 / 1_024.0).collect();
    let found = Assignment::of_matrix([300, 300], &matrix);
    assert_eq!(found.pairs.len(), 300);
    assert!(found.pairs.iter().all(|pair| pair.0 == pair.1) && found.gap < 1e-6);
    assert!(found.best_of_rows[1..].iter().all(|best| best.0 == 299));
}

#[test]
fn chance_is_what_random_directions_score() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for (sizes, width, signed, repeats) in [
        ([32, 32], 16, true, 60),
        ([32, 90], 16, false, 60),
        ([900, 900], 24, false, 1),
        ([20, 1_500], 8, true, 20),
    ] {
        let mut score = |_| {
            let [a, b] = sizes.map(|count| {
                let atoms = ndarray::Array2::<f32>::from_shape_simple_fn((count, width), || {
                    StandardNormal.sample(&mut random)
                });
                &atoms
                    / &atoms
                        .map_axis(ndarray::Axis(1), |row| row.dot(&row).sqrt())
                        .insert_axis(ndarray::Axis(1))
            });
            let cosines: Vec<f32> =
                a.dot(&b.t()).iter().map(|&cosine| if signed { cosine } else { cosine.abs() }).collect();
            Assignment::of_matrix(sizes, &cosines).mean()
        };
        let (found, expected) = (
            (0..repeats).map(&mut score).sum::<f64>() / f64::from(repeats),
            chance_matching(sizes, width, signed),
        );
        assert!((found - expected).abs() < 0.008, "{sizes:?}: {found} {expected}");
    }
}
