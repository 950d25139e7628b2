//! What matching achieves between directions that have nothing to do with each other.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{Beta, ContinuousCDF};

use super::Assignment;

/// The matched rows that are simulated in all, and the most in one problem.
const ROWS: [usize; 2] = [4_096, 256];
/// Spare columns beyond this multiple of the rows change nothing but the odds of a high score.
const MOST_ASPECT: usize = 32;
/// The cosine is tabulated at tail probabilities this far apart in their logarithm.
const STEP: f64 = 0.125;

/// The mean matched cosine of two sets of these sizes, drawn uniformly from the sphere in `width`
/// dimensions; good to about 0.005.
///
/// Only the upper tail of the cosines matters. So a smaller problem of the same shape is solved, whose
/// scores are independent draws from as far out in that tail as the real problem's best are.
pub fn chance_matching(sizes: [usize; 2], width: usize, signed: bool) -> f64 {
    let (short, long) = (sizes[0].min(sizes[1]).max(1), sizes[0].max(sizes[1]).max(1));
    // Half of one plus the cosine has this distribution.
    let shape = (width as f64 - 1.0) / 2.0;
    let Ok(beta) = Beta::new(shape, shape) else { return 1.0 };
    let rows = short.min(ROWS[1]);
    let columns = (rows * long / short).min(rows * MOST_ASPECT);
    let share = columns as f64 / long as f64 * if signed { 1.0 } else { 0.5 };
    let quantile = |at: u32| {
        let tail = share * (-STEP * f64::from(at)).exp();
        let halve = |[low, high]: [f64; 2], _| {
            let middle = (low + high) / 2.0;
            if beta.cdf(middle) < tail { [middle, high] } else { [low, middle] }
        };
        1.0 - 2.0 * (0..24).fold([0.0, 1.0], halve)[0]
    };
    let table: Vec<f64> = (0..=160).map(quantile).collect();

    let (mut random, repeats) = (ChaCha8Rng::seed_from_u64(0), ROWS[0].div_ceil(rows));
    let mut simulate = |_| {
        let mut draw = |_| {
            let at = (-random.random::<f64>().ln() / STEP).min(table.len() as f64 - 1.001);
            (table[at as usize] + at.fract() * (table[at as usize + 1] - table[at as usize])) as f32
        };
        let matrix: Vec<f32> = (0..rows * columns).map(&mut draw).collect();
        Assignment::of_matrix([rows, columns], &matrix).mean()
    };
    (0..repeats).map(&mut simulate).sum::<f64>() / repeats as f64
}
