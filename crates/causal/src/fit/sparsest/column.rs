//! What one latent's relations cost, given its same-token effects.
//!
//! A cost is in nats. An entry within its error is free, and a clear one costs a fixed price plus its
//! size. A same-token relation costs what the largest entry that it cancels would.

const PRICE: f32 = 4.0;
/// Where a same-token relation and one delayed relation cost the same, this decides. It counts for the former
/// if that brings the two latents' directions nearer orthogonal, and otherwise against it, up to four
/// times over where it would make them far more alike than random directions are.
const MARGIN: f32 = 2.0;
/// An entry is free within this many deviations of zero, and clear of its error from that many on.
const FREE: f32 = 2.0;
const CLEAR: f32 = 3.3;
const MOST_EFFECTS: usize = 16;
const CANDIDATES: usize = 12;
/// A new effect's weight is first taken from each of this many entries that it could cancel.
const STARTS: usize = 6;

/// A cause's same-token effects with their weights, and the cost of its column.
#[derive(Clone)]
pub(super) struct Effects {
    pub weights: Vec<(usize, f32)>,
    pub cost: f32,
}

impl Effects {
    pub(super) fn targets(&self) -> impl Iterator<Item = usize> {
        self.weights.iter().map(|weight| weight.0)
    }
}

pub(super) struct Columns {
    count: usize,
    /// `[cause, lag, effect]`
    entries: Vec<f32>,
    /// `[lag, cause, cause]`: the covariance of the errors in any one row.
    errors: Vec<f32>,
    /// Like `entries`: the variance that the unmixing adds.
    extra: Vec<f32>,
    /// `[cause, cause]`: the products of their directions in the series.
    products: Vec<f32>,
    /// Each column's clear entries, by row.
    clear: Vec<Vec<usize>>,
    /// Their mean size.
    typical: f32,
    /// Each column's entries that are not free, by row, with their variances.
    costly: Vec<Vec<(usize, f32)>>,
}

impl Columns {
    pub(super) fn new(
        count: usize,
        entries: Vec<f32>,
        errors: Vec<f32>,
        extra: Vec<f32>,
        products: Vec<f32>,
    ) -> Self {
        let mut columns = Self {
            count,
            entries,
            errors,
            extra,
            products,
            clear: Vec::new(),
            costly: Vec::new(),
            typical: 1.0,
        };
        let clear = |cause| {
            let left = columns.left(cause, &[]);
            let costly =
                left.iter().enumerate().filter(|(_, entry)| entry[0] * entry[0] > FREE * FREE * entry[1]);
            (
                (0..left.len()).filter(|&row| is_clear(left[row])).collect(),
                costly.map(|(row, entry)| (row, entry[1])).collect(),
            )
        };
        (columns.clear, columns.costly) = (0..count).map(clear).unzip();
        let sizes: Vec<f32> = (0..count)
            .flat_map(|cause| columns.clear[cause].iter().map(move |&row| (cause, row)))
            .map(|(cause, row)| columns.column(cause)[row].abs())
            .collect();
        columns.typical = (sizes.iter().sum::<f32>() / sizes.len().max(1) as f32).max(f32::MIN_POSITIVE);
        columns
    }

    fn column(&self, cause: usize) -> &[f32] {
        let rows = self.entries.len() / self.count;
        &self.entries[cause * rows..][..rows]
    }

    /// The delayed relations that these effects leave, each with its variance.
    fn left(&self, cause: usize, weights: &[(usize, f32)]) -> Vec<[f32; 2]> {
        let terms: Vec<(usize, f32)> =
            weights.iter().map(|&(effect, weight)| (effect, -weight)).chain([(cause, 1.0)]).collect();
        let rows = self.column(cause).len();
        let mut left = Vec::with_capacity(rows);
        for errors in self.errors.chunks(self.count * self.count) {
            let pairs = terms
                .iter()
                .flat_map(|&(a, x)| terms.iter().map(move |&(b, y)| x * y * errors[a * self.count + b]));
            left.extend(std::iter::repeat_n([0.0, pairs.sum()], self.count));
        }
        for (column, factor) in terms {
            for ((left, entry), extra) in
                left.iter_mut().zip(self.column(column)).zip(&self.extra[column * rows..])
            {
                *left = [left[0] + factor * entry, left[1] + factor * factor * extra];
            }
        }
        left
    }

    fn cost(&self, cause: usize, weights: &[(usize, f32)]) -> f32 {
        let entry = |[value, variance]: [f32; 2]| {
            ((value * value / variance - FREE * FREE) / 2.0).clamp(0.0, PRICE + value.abs() / self.typical)
        };
        let relation = |&(effect, weight): &(usize, f32)| {
            let largest =
                self.clear[effect].iter().map(|&row| self.column(effect)[row].abs()).fold(0.0, f32::max);
            PRICE + weight.abs() * largest / self.typical + self.margin(cause, effect, weights)
        };
        // An entry must be cancelled, and not merely drowned in the errors that other columns bring.
        let mut left = self.left(cause, weights);
        for &(row, variance) in &self.costly[cause] {
            left[row][1] = left[row][1].min(variance);
        }
        left.into_iter().map(entry).sum::<f32>() + weights.iter().map(relation).sum::<f32>()
    }

    /// How the directions in the series bear on one of these effects: see [`MARGIN`].
    fn margin(&self, cause: usize, effect: usize, weights: &[(usize, f32)]) -> f32 {
        let products = &self.products[effect * self.count..];
        let weight = weights.iter().find(|weight| weight.0 == effect).map_or(0.0, |weight| weight.1);
        // The weight that would leave the two directions orthogonal, less this one.
        let short = (products[cause]
            - weights.iter().map(|&(other, weight)| weight * products[other]).sum::<f32>())
            / products[effect];
        let squared_cosine = short * short * products[effect] / self.products[cause * (self.count + 1)];
        let surprise = (self.count as f32 * squared_cosine / 4.0).min(3.0 * MARGIN);
        if short.abs() < weight.abs() / 3.0 { -MARGIN } else { MARGIN + surprise }
    }

    /// Refines the weights by least squares on the entries that they cancel.
    pub(super) fn fit(&self, cause: usize, mut weights: Vec<(usize, f32)>) -> Effects {
        for _ in 0..3 {
            let mut left = self.left(cause, &weights);
            for (effect, weight) in &mut weights {
                let (column, mut sums) = (self.column(*effect), [0.0, f32::MIN_POSITIVE]);
                for &row in self.clear[*effect].iter().filter(|&&row| !is_clear(left[row])) {
                    sums = [
                        sums[0] + column[row] * left[row][0] / left[row][1],
                        sums[1] + column[row] * column[row] / left[row][1],
                    ];
                }
                *weight += sums[0] / sums[1];
                left.iter_mut().zip(column).for_each(|(left, entry)| left[0] -= entry * sums[0] / sums[1]);
            }
        }
        Effects { cost: self.cost(cause, &weights), weights }
    }

    /// The columns whose clear entries lie most along what is left of this one.
    pub(super) fn candidates(&self, cause: usize, now: &Effects) -> Vec<usize> {
        let left: Vec<f32> = self
            .left(cause, &now.weights)
            .into_iter()
            .map(|left| if is_clear(left) { left[0] } else { 0.0 })
            .collect();
        let along = |effect: usize| {
            let (column, rows) = (self.column(effect), self.clear[effect].iter());
            let [product, square] = rows.fold([0.0, f32::MIN_POSITIVE], |sums, &row| {
                [sums[0] + column[row] * left[row], sums[1] + column[row] * column[row]]
            });
            (product * product / square, effect)
        };
        let is_new = |&effect: &usize| {
            effect != cause && now.weights.len() < MOST_EFFECTS && now.targets().all(|other| other != effect)
        };
        let mut scored: Vec<(f32, usize)> =
            (0..self.count).filter(is_new).map(along).filter(|score| score.0 > 0.0).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().take(CANDIDATES).map(|score| score.1).collect()
    }

    /// With one more effect, unless that needs a weight over `largest`.
    pub(super) fn with(&self, cause: usize, now: &Effects, effect: usize, largest: f32) -> Option<Effects> {
        let (left, column) = (self.left(cause, &now.weights), self.column(effect));
        let mut rows: Vec<usize> =
            self.clear[effect].iter().copied().filter(|&row| is_clear(left[row])).collect();
        rows.sort_by(|&a, &b| column[b].abs().total_cmp(&column[a].abs()));
        let starts =
            rows.into_iter().map(|row| left[row][0] / column[row]).filter(|weight| weight.abs() <= largest);
        let starts = starts.take(STARTS).map(|weight| [&now.weights[..], &[(effect, weight)]].concat());
        let best =
            starts.map(|weights| (self.cost(cause, &weights), weights)).min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(self.fit(cause, best.1))
            .filter(|found| found.weights.iter().all(|weight| weight.1.abs() <= largest))
    }

    pub(super) fn without(&self, cause: usize, now: &Effects, effect: usize) -> Effects {
        self.fit(cause, now.weights.iter().copied().filter(|weight| weight.0 != effect).collect())
    }

    /// The effects that only their margin keeps.
    pub(super) fn ties(&self, cause: usize, now: &Effects) -> usize {
        let is_tie = |&&(effect, _): &&(usize, f32)| {
            self.without(cause, now, effect).cost - now.cost + self.margin(cause, effect, &now.weights)
                < MARGIN
        };
        now.weights.iter().filter(is_tie).count()
    }
}

fn is_clear([value, variance]: [f32; 2]) -> bool {
    value * value > CLEAR * CLEAR * variance
}
