//! Causal attention with a running softmax (Dao et al. 2022), over keys that may lie in any rows.
//!
//! Queries lie along the lanes of the vectors. So the softmax needs no sum across lanes, and keys and values are
//! only ever broadcast: they are read where they lie, with no gather beforehand, no padding and no mask.

use pulp::{Arch, Simd, WithSimd};

use super::number::{Number, exp};
use super::share;
use crate::{Scoring, Span};

/// The keys that are taken at once. With their scores and values they stay in the nearest cache.
const KEYS: usize = 64;
/// The most rows of a product's tile. Keys and the width of a head are padded to a multiple of it.
const TILE: usize = 8;
/// The most lanes that any processor takes at once.
const MOST_LANES: usize = 64;

/// Queries `[asking rows, heads, width]`, and keys and values `[rows, kv heads, width]`.
pub(super) struct Heads<'a, T> {
    pub queries: &'a [T],
    pub keys: &'a [T],
    pub values: &'a [T],
    pub heads: usize,
    pub kv_heads: usize,
    pub width: usize,
    pub scoring: Scoring,
}

/// One head of one query.
struct Lane<'a, T> {
    position: usize,
    query: &'a [T],
    result: &'a mut [T],
}

/// Lanes that share their keys, by ascending position.
struct Task<'a, T> {
    path: &'a [usize],
    kv_head: usize,
    lanes: Vec<Lane<'a, T>>,
}

/// The spans take the queries in order, and `results` is laid out as those are.
pub(super) fn attend<T: Number>(heads: &Heads<'_, T>, spans: &[Span], results: &mut [T]) {
    let (arch, group) = (Arch::new(), heads.heads / heads.kv_heads);
    let mut each = heads.queries.chunks(heads.width).zip(results.chunks_mut(heads.width));
    let mut tasks = Vec::new();
    for Span { path, positions } in spans {
        let mut open: Vec<Vec<Lane<'_, T>>> = (0..heads.kv_heads).map(|_| Vec::new()).collect();
        for &position in positions {
            for (head, (query, result)) in (0..heads.heads).zip(&mut each) {
                let (kv_head, lanes) = (head / group, &mut open[head / group]);
                lanes.push(Lane { position, query, result });
                if lanes.len() == MOST_LANES {
                    tasks.push(Task { path, kv_head, lanes: std::mem::take(lanes) });
                }
            }
        }
        tasks.extend(open.into_iter().enumerate().map(|(kv_head, lanes)| Task { path, kv_head, lanes }));
    }
    // A head's keys stay in the caches from one task to the next, and the shortest tasks come last.
    tasks.reverse();
    tasks.sort_by_key(|task| task.kv_head);
    share(tasks.into_iter(), || {
        let mut scratch = Scratch::new(heads.width.next_multiple_of(TILE));
        move |task| arch.dispatch(Work { heads, task, scratch: &mut scratch })
    });
}

/// One thread's buffers.
struct Scratch {
    /// `[width, lanes]`
    queries: Vec<Line>,
    sums: Vec<Line>,
    /// `[keys, lanes]`
    scores: Vec<Line>,
    /// `[keys, width]`: the keys, and then the values.
    rows: Vec<f32>,
}

/// A load that straddles two lines of the cache costs double.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; 16]);

impl Scratch {
    fn new(width: usize) -> Self {
        let [queries, sums, scores] =
            [width, width, KEYS].map(|rows| vec![Line([0.0; 16]); rows * MOST_LANES / 16]);
        Self { queries, sums, scores, rows: vec![0.0; KEYS * width] }
    }
}

struct Work<'a, 'b, T> {
    heads: &'a Heads<'a, T>,
    task: Task<'b, T>,
    scratch: &'a mut Scratch,
}

impl<T: Number> WithSimd for Work<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let mut first = 0;
        while first < self.task.lanes.len() {
            first += match (self.task.lanes.len() - first).div_ceil(S::F32_LANES) {
                4.. if S::REGISTER_COUNT >= 32 => self.mix::<S, 4, 4>(simd, first),
                2.. => self.mix::<S, 4, 2>(simd, first),
                _ => self.mix::<S, TILE, 1>(simd, first),
            };
        }
    }
}

impl<T: Number> Work<'_, '_, T> {
    /// Finishes `VECTORS` of lanes from `first` on, and returns how many lanes that is.
    #[inline(always)]
    fn mix<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, first: usize) -> usize {
        let (heads, count, Task { path, kv_head, lanes }) =
            (self.heads, VECTORS * S::F32_LANES, &mut self.task);
        let (padded, end) = (heads.width.next_multiple_of(TILE), lanes.len().min(first + count));
        let (lanes, Scratch { queries, sums, scores, rows }) = (&mut lanes[first..end], &mut *self.scratch);
        let [queries, sums, scores] =
            [queries, sums, scores].map(|lines| bytemuck::cast_slice_mut::<_, f32>(lines));
        let (queries, sums) = (&mut queries[..padded * count], &mut sums[..padded * count]);
        queries.fill(0.0);
        sums.fill(0.0);

        let [earliest, latest] = [0, lanes.len() - 1].map(|lane| lanes[lane].position);
        let mut positions = [latest as u32; MOST_LANES];
        for (at, lane) in lanes.iter().enumerate() {
            positions[at] = lane.position as u32;
            for (row, value) in queries.chunks_exact_mut(count).zip(lane.query) {
                row[at] = value.widened() * heads.scoring.scale as f32;
            }
        }
        let window = heads.scoring.window.unwrap_or(usize::MAX).min(latest + 1);
        let mut softmax = Softmax { largest: [f32::MIN; MOST_LANES], totals: [0.0; MOST_LANES] };
        for start in ((earliest + 1).saturating_sub(window)..=latest).step_by(KEYS) {
            let taken = &path[start..(start + KEYS).min(latest + 1)];
            let scores = &mut scores[..taken.len().next_multiple_of(ROWS) * count];
            heads.widen(heads.keys, taken, *kv_head, rows);
            for (keys, scores) in rows.chunks_exact(ROWS * padded).zip(scores.chunks_exact_mut(ROWS * count))
            {
                scores.fill(0.0);
                add_scores::<S, ROWS, VECTORS>(simd, keys, queries, scores);
            }
            let scores = &mut scores[..taken.len() * count];
            if let Some(cap) = heads.scoring.cap {
                for score in &mut *scores {
                    *score = cap as f32 * (1.0 - 2.0 / (1.0 + exp(*score * (2.0 / cap) as f32)));
                }
            }
            if start + taken.len() > earliest + 1 || start + window <= latest {
                for (key, scores) in (start as u32..).zip(scores.chunks_exact_mut(count)) {
                    for (score, position) in scores.iter_mut().zip(&positions) {
                        *score = if position.wrapping_sub(key) < window as u32 {
                            *score
                        } else {
                            f32::NEG_INFINITY
                        };
                    }
                }
            }
            softmax.take(scores, sums, count);
            heads.widen(heads.values, taken, *kv_head, rows);
            for (column, sums) in (0..).step_by(ROWS).zip(sums.chunks_exact_mut(ROWS * count)) {
                add_values::<S, ROWS, VECTORS>(simd, (rows, padded, column), scores, sums);
            }
        }
        for (at, lane) in lanes.iter_mut().enumerate() {
            let share = softmax.totals[at].recip();
            for (result, row) in lane.result.iter_mut().zip(sums.chunks_exact(count)) {
                *result = T::rounded(row[at] * share);
            }
        }
        count
    }
}

impl<T: Number> Heads<'_, T> {
    /// One head's part of some rows of the keys or the values.
    #[inline(always)]
    fn widen(&self, all: &[T], rows: &[usize], kv_head: usize, widened: &mut [f32]) {
        for (row, widened) in rows.iter().zip(widened.chunks_exact_mut(self.width.next_multiple_of(TILE))) {
            let stored = &all[(row * self.kv_heads + kv_head) * self.width..][..self.width];
            for (widened, stored) in widened.iter_mut().zip(stored) {
                *widened = stored.widened();
            }
        }
    }
}

/// For each lane, the largest score so far, and the sum of the weights as measured from it.
struct Softmax {
    largest: [f32; MOST_LANES],
    totals: [f32; MOST_LANES],
}

impl Softmax {
    /// Turns further scores into weights, and brings the `sums` so far to the same measure.
    #[inline(always)]
    fn take(&mut self, scores: &mut [f32], sums: &mut [f32], count: usize) {
        let (mut largest, mut totals, mut shrink) = (self.largest, [0.0; MOST_LANES], [0.0; MOST_LANES]);
        for scores in scores.chunks_exact(count) {
            for lane in 0..count {
                largest[lane] = if scores[lane] > largest[lane] { scores[lane] } else { largest[lane] };
            }
        }
        for scores in scores.chunks_exact_mut(count) {
            for lane in 0..count {
                scores[lane] = exp(scores[lane] - largest[lane]);
                totals[lane] += scores[lane];
            }
        }
        for lane in 0..count {
            shrink[lane] = exp(self.largest[lane] - largest[lane]);
            self.totals[lane] = self.totals[lane].mul_add(shrink[lane], totals[lane]);
        }
        self.largest = largest;
        for sums in sums.chunks_exact_mut(count) {
            for lane in 0..count {
                sums[lane] *= shrink[lane];
            }
        }
    }
}

/// `scores`, `[ROWS, lanes]`, gains `keys`, `[ROWS, width]`, times `queries`, `[width, lanes]`.
#[inline(always)]
fn add_scores<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    keys: &[f32],
    queries: &[f32],
    scores: &mut [f32],
) {
    let queries = S::as_simd_f32s(queries).0.as_chunks::<VECTORS>().0;
    let mut rows: [&[f32]; ROWS] = [&[]; ROWS];
    for (at, row) in rows.iter_mut().enumerate() {
        *row = &keys[at * queries.len()..][..queries.len()];
    }
    let tile = tile_of::<S, ROWS, VECTORS>(scores);
    let mut sums = *tile;
    for (column, queries) in queries.iter().enumerate() {
        for (sums, row) in sums.iter_mut().zip(rows) {
            add_multiple(simd, sums, row[column], queries);
        }
    }
    *tile = sums;
}

/// `results`, `[ROWS, lanes]`, gains so many columns of `values`, `[keys, width]`, times `weights`, `[keys, lanes]`.
#[inline(always)]
fn add_values<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    (values, width, column): (&[f32], usize, usize),
    weights: &[f32],
    results: &mut [f32],
) {
    let tile = tile_of::<S, ROWS, VECTORS>(results);
    let mut sums = *tile;
    for (values, weights) in
        values.chunks_exact(width).zip(S::as_simd_f32s(weights).0.as_chunks::<VECTORS>().0)
    {
        for (sums, value) in sums.iter_mut().zip(&values[column..column + ROWS]) {
            add_multiple(simd, sums, *value, weights);
        }
    }
    *tile = sums;
}

#[inline(always)]
fn tile_of<S: Simd, const ROWS: usize, const VECTORS: usize>(
    values: &mut [f32],
) -> &mut [[S::f32s; VECTORS]; ROWS] {
    &mut S::as_mut_simd_f32s(values).0.as_chunks_mut().0.as_chunks_mut().0[0]
}

#[inline(always)]
fn add_multiple<S: Simd, const VECTORS: usize>(
    simd: S,
    sums: &mut [S::f32s; VECTORS],
    factor: f32,
    of: &[S::f32s; VECTORS],
) {
    for (sum, of) in sums.iter_mut().zip(of) {
        *sum = simd.mul_add_f32s(simd.splat_f32s(factor), *of, *sum);
    }
}
