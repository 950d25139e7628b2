//! The synthetic benchmark's own training, as "Position: Mechanistic Interpretability Should
//! Prioritize Feature Consistency in SAEs" (arXiv 2505.20254) ran it: the whole data in each of 30,000 steps.
//!
//! At these widths a loop over samples is several times faster than matrix products.
#![allow(unsafe_code, reason = "calls a function that needs AVX2, after asking the processor")]

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub(crate) const WIDTH: usize = 16;
pub(crate) const ATOMS: usize = 32;
pub(crate) const ACTIVE: usize = 3;
const STEPS: i32 = 30_000;
const RATE: f32 = 1e-4;
const PENALTY: f32 = 0.01;
/// Of the error, in the mean squared error's derivative.
const SCALE: f32 = 2.0 / WIDTH as f32;
const RUN: usize = 16;

pub(crate) type Row = [f32; WIDTH];

/// The encoder's rows, the decoder's, the decoder's bias, and the encoder's bias in two rows.
type Weights = [Row; 2 * ATOMS + 3];
const DECODER: usize = ATOMS;
const DECODER_BIAS: usize = 2 * ATOMS;
const ENCODER_BIAS: usize = 2 * ATOMS + 1;

/// The decoder's rows, and the mean number of active features.
pub(crate) fn train(data: &[Row], top_k: bool, seed: u64) -> (Vec<Row>, f64) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let [mut weights, mut mean, mut square]: [Weights; 3] = [[[0.0; WIDTH]; 2 * ATOMS + 3]; 3];
    for atom in 0..ATOMS {
        let row: Row = std::array::from_fn(|_| random.random_range(-1.0..1.0));
        let length = row.iter().map(|x| x * x).sum::<f32>().sqrt() / if top_k { 1.0 } else { 0.1 };
        (weights[atom], weights[DECODER + atom]) = (row.map(|x| x / length), row.map(|x| x / length));
    }
    let mut active = 0;
    for step in 1..=STEPS {
        let sums;
        (sums, active) = fastest_gradient(&weights, data, top_k);
        let state = mean.as_flattened_mut().iter_mut().zip(square.as_flattened_mut());
        for ((weight, sum), (mean, square)) in
            weights.as_flattened_mut().iter_mut().zip(sums.as_flattened()).zip(state)
        {
            let gradient = sum / data.len() as f32;
            *mean += 0.1 * (gradient - *mean);
            *square += 0.001 * (gradient * gradient - *square);
            let size = (*square / (1.0 - 0.999_f32.powi(step))).sqrt() + 1e-8;
            *weight -= RATE * *mean / (1.0 - 0.9_f32.powi(step)) / size;
        }
    }
    (weights[DECODER..DECODER_BIAS].to_vec(), active as f64 / data.len() as f64)
}

fn fastest_gradient(weights: &Weights, data: &[Row], top_k: bool) -> (Weights, usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn wide(weights: &Weights, data: &[Row], top_k: bool) -> (Weights, usize) {
            gradient::<true>(weights, data, top_k)
        }
        // SAFETY: the processor has both features.
        return unsafe { wide(weights, data, top_k) };
    }
    gradient::<false>(weights, data, top_k)
}

/// Left to itself, the compiler takes these rows apart.
#[inline(always)]
fn add<const WIDE: bool>(sum: &mut [f32], factor: f32, row: &[f32]) {
    for (sum, row) in sum.as_chunks_mut::<8>().0.iter_mut().zip(row.as_chunks::<8>().0) {
        #[cfg(target_arch = "x86_64")]
        if WIDE {
            use std::arch::x86_64::{_mm256_fmadd_ps, _mm256_loadu_ps, _mm256_set1_ps, _mm256_storeu_ps};
            // SAFETY: WIDE is set only where the processor has FMA, and both chunks hold eight values.
            unsafe {
                let (old, row) = (_mm256_loadu_ps(sum.as_ptr()), _mm256_loadu_ps(row.as_ptr()));
                _mm256_storeu_ps(sum.as_mut_ptr(), _mm256_fmadd_ps(_mm256_set1_ps(factor), row, old));
            }
            continue;
        }
        *sum = std::array::from_fn(|at| sum[at] + factor * row[at]);
    }
}

#[inline(always)]
fn product<const WIDE: bool>(
    mut sum: [f32; ATOMS],
    x: &Row,
    columns: &[[f32; ATOMS]; WIDTH],
) -> [f32; ATOMS] {
    for at in 0..WIDTH {
        add::<WIDE>(&mut sum, x[at], &columns[at]);
    }
    sum
}

/// The active atoms, as bits. A positive number's bits are in its order, and the lowest five can name the atom.
#[inline(always)]
fn choose(values: &[f32; ATOMS], top_k: bool) -> u32 {
    let key = |atom: usize| values[atom].to_bits() as i32 & !31 | atom as i32;
    if !top_k {
        return (0..ATOMS).fold(0, |mask, atom| mask | u32::from(key(atom) >= 32) << atom);
    }
    let (mut bar, mut mask) = (i32::MAX, 0);
    for _ in 0..ACTIVE {
        bar = (0..ATOMS).fold(0, |best, atom| best.max(if key(atom) < bar { key(atom) } else { 0 }));
        mask |= u32::from(bar >= 32) << (bar & 31);
    }
    mask
}

/// The gradient of the mean squared error over elements plus the penalty, summed over the samples,
/// and the number of active features.
#[inline(always)]
fn gradient<const WIDE: bool>(weights: &Weights, data: &[Row], top_k: bool) -> (Weights, usize) {
    let columns = |first: usize| -> [[f32; ATOMS]; WIDTH] {
        std::array::from_fn(|at| std::array::from_fn(|atom| weights[first + atom][at]))
    };
    let (encoder, decoder) = (columns(0), columns(DECODER));
    let bias: [f32; ATOMS] = std::array::from_fn(|atom| weights[ENCODER_BIAS + atom / WIDTH][atom % WIDTH]);
    let (mut sums, mut bias_sums, mut count) = ([[0.0; WIDTH]; 2 * ATOMS + 3], [0.0; ATOMS], 0);
    let each = |active: u32| {
        std::iter::successors(Some(active), |mask| Some(mask & mask.wrapping_sub(1)))
            .take_while(|&mask| mask != 0)
            .map(|mask| mask.trailing_zeros() as usize % ATOMS)
    };
    // Each loop does one thing to a few samples, so that the processor can overlap them.
    let ([mut centred, mut errors], [mut values, mut slopes]) =
        ([[[0.0; WIDTH]; RUN]; 2], [[[0.0; ATOMS]; RUN]; 2]);
    let mut active = [0; RUN];
    for run in data.chunks(RUN) {
        for (x, centred) in run.iter().zip(&mut centred) {
            *centred = *x;
            add::<WIDE>(centred, -1.0, &weights[DECODER_BIAS]);
        }
        for n in 0..run.len() {
            values[n] = product::<WIDE>(bias, &centred[n], &encoder);
        }
        for n in 0..run.len() {
            active[n] = choose(&values[n], top_k);
        }
        for n in 0..run.len() {
            let mut error = [0.0; WIDTH];
            add::<WIDE>(&mut error, -SCALE, &centred[n]);
            for atom in each(active[n]) {
                add::<WIDE>(&mut error, SCALE * values[n][atom], &weights[DECODER + atom]);
            }
            errors[n] = error;
        }
        for n in 0..run.len() {
            slopes[n] = product::<WIDE>([PENALTY; ATOMS], &errors[n], &decoder);
        }
        for n in 0..run.len() {
            for atom in each(active[n]) {
                add::<WIDE>(&mut sums[DECODER + atom], values[n][atom], &errors[n]);
                add::<WIDE>(&mut sums[atom], slopes[n][atom], &centred[n]);
                bias_sums[atom] += slopes[n][atom];
            }
            add::<WIDE>(&mut sums[DECODER_BIAS], 1.0, &errors[n]);
            count += active[n].count_ones() as usize;
        }
    }
    for (atom, sum) in bias_sums.into_iter().enumerate() {
        sums[ENCODER_BIAS + atom / WIDTH][atom % WIDTH] = sum;
        add::<WIDE>(&mut sums[DECODER_BIAS], -sum, &weights[atom]);
    }
    (sums, count)
}

#[cfg(test)]
mod tests {
    use dissensus::tch::Tensor;

    use super::*;

    #[test]
    fn the_gradient_is_autograds() {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let mut row = |_| -> Row { std::array::from_fn(|_| random.random_range(-1.0..1.0)) };
        let weights: Weights = std::array::from_fn(&mut row);
        let data: Vec<Row> = (0..20).map(&mut row).collect();
        let table = |rows: &[Row]| Tensor::from_slice(rows.as_flattened()).view([-1, WIDTH as i64]);
        for top_k in [true, false] {
            let (all, x) = (table(&weights).set_requires_grad(true), table(&data));
            let parts = all.split_with_sizes([32, 32, 1, 2], 0);
            let values = ((&x - &parts[2]).matmul(&parts[0].tr()) + parts[3].view(-1)).relu();
            let values = if top_k {
                &values * values.ge_tensor(&values.topk(3, 1, true, true).0.narrow(1, 2, 1))
            } else {
                values
            };
            let error = values.matmul(&parts[1]) + &parts[2] - &x;
            (error.square().sum(None) / 16.0 + values.sum(None) * 0.01).backward();
            assert!(table(&fastest_gradient(&weights, &data, top_k).0).allclose(
                &all.grad(),
                1e-3,
                1e-3,
                false
            ));
        }
    }
}
