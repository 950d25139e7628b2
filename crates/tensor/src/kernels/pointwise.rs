//! The small steps between a block's products, each in one pass over its numbers. libtorch takes up to five.

use pulp::{Arch, Simd, WithSimd};

use super::number::{Number, exp};
use super::share;
use crate::Gate;

/// A thread takes about this many numbers at a time.
const NUMBERS_PER_TASK: usize = 1 << 15;
/// A sum is kept in this many parts, so that it vectorises.
const PARTS: usize = 32;

/// Hands `work` each row's number and its part of `rows`. It must be inlined, or it gets no vector instructions.
fn each_row<T: Send>(rows: &mut [T], width: usize, work: impl Fn(usize, &mut [T]) + Sync) {
    let (arch, together, work) = (Arch::new(), NUMBERS_PER_TASK.div_ceil(width), &work);
    let tasks = rows.chunks_mut(together * width).enumerate();
    share(tasks, || |(task, rows)| arch.dispatch(Task { first: task * together, rows, width, work }));
}

struct Task<'a, T, Work> {
    first: usize,
    rows: &'a mut [T],
    width: usize,
    work: &'a Work,
}

impl<T, Work: Fn(usize, &mut [T])> WithSimd for Task<'_, T, Work> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        for (index, row) in (self.first..).zip(self.rows.chunks_mut(self.width)) {
            (*self.work)(index, row);
        }
    }
}

pub(super) fn rms_norm<From: Number, To: Number>(x: &[From], gain: &[f32], epsilon: f32, normed: &mut [To]) {
    let width = gain.len();
    each_row(
        normed,
        width,
        #[inline(always)]
        |index, normed| {
            let (x, mut squares) = (&x[index * width..][..width], [0.0; PARTS]);
            let (whole, rest) = x.as_chunks::<PARTS>();
            for part in whole {
                for (square, x) in squares.iter_mut().zip(part) {
                    *square = x.widened().mul_add(x.widened(), *square);
                }
            }
            let sum = rest.iter().map(|x| x.widened().powi(2)).chain(squares).sum::<f32>();
            let factor = (sum / width as f32 + epsilon).sqrt().recip();
            for ((normed, x), gain) in normed.iter_mut().zip(x).zip(gain) {
                *normed = To::rounded(x.widened() * factor * gain);
            }
        },
    );
}

pub(super) fn rotate<From: Number, To: Number>(
    x: &[From],
    turns: [&[f32]; 2],
    [heads, width, turned]: [usize; 3],
    rotated: &mut [To],
) {
    each_row(
        rotated,
        heads * width,
        #[inline(always)]
        |index, rotated| {
            let [cos, sin] = turns.map(|all| &all[index * turned % all.len()..][..turned]);
            for (rotated, x) in rotated.chunks_mut(width).zip(x[index * heads * width..].chunks(width)) {
                for (own, other) in [(0, turned / 2), (turned / 2, 0)] {
                    let inputs = x[own..].iter().zip(&x[other..]).zip(cos[own..].iter().zip(&sin[own..]));
                    for (rotated, ((own, other), (cos, sin))) in
                        rotated[own..][..turned / 2].iter_mut().zip(inputs)
                    {
                        *rotated = To::rounded(other.widened().mul_add(*sin, own.widened() * cos));
                    }
                }
                for (rotated, x) in rotated[turned..].iter_mut().zip(&x[turned..]) {
                    *rotated = To::rounded(x.widened());
                }
            }
        },
    );
}

pub(super) fn gate<T: Number>(gate: Gate, x: &mut [T], other: &[T]) {
    // Each is its input times the sigmoid of an odd polynomial of it.
    let [linear, cubic] = match gate {
        Gate::Silu => [1.0, 0.0],
        Gate::GeluTanh => [1.0, 0.044_715].map(|term| term * (8.0 / std::f32::consts::PI).sqrt()),
    };
    each_row(
        x,
        NUMBERS_PER_TASK,
        #[inline(always)]
        |index, x| {
            for (x, other) in x.iter_mut().zip(&other[index * NUMBERS_PER_TASK..]) {
                let input = x.widened();
                let odds = exp(-input * (cubic * input).mul_add(input, linear));
                *x = T::rounded(input / (1.0 + odds) * other.widened());
            }
        },
    );
}
