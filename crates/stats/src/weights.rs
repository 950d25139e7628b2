//! Each pair's weight, while matching takes pairs away.

use crate::Pair;
use crate::design::number;
use crate::sides::{Place, Sides};

/// No question weighs more than this many times the median one. Pairs grow as the square of the passages,
/// and what a question tells of other questions does not.
const MAX_WEIGHT: f64 = 3.0;

/// Something for each kind of pair in each [`Place`] of a question.
type Cells<T> = [[T; 3]; 2];

/// The pairs still kept, counted by the works that they join and by their place in their question.
pub(crate) struct Pool<'a> {
    pairs: &'a [Pair],
    places: &'a [Place],
    kept: Vec<bool>,
    group: Vec<usize>,
    group_sizes: Vec<usize>,
    question: Vec<usize>,
    counts: Vec<Cells<usize>>,
}

impl<'a> Pool<'a> {
    pub(crate) fn new(pairs: &'a [Pair], sides: &'a Sides) -> Self {
        let (group, groups) = number(pairs.iter().map(|Pair { works: [a, b], .. }| [a.min(b), a.max(b)]));
        let (question, questions) = number(pairs.iter().map(|pair| pair.question));
        let kept: Vec<bool> = sides.set_aside.iter().map(|aside| !aside).collect();
        let (mut group_sizes, mut counts) = (vec![0; groups], vec![Cells::default(); questions]);
        for index in (0..pairs.len()).filter(|&index| kept[index]) {
            group_sizes[group[index]] += 1;
            counts[question[index]][usize::from(pairs[index].different)][sides.places[index] as usize] += 1;
        }
        Self { pairs, places: &sides.places, kept, group, group_sizes, question, counts }
    }

    /// Pairs that join the same two works share one unit. Then a question's two sides are made to count alike,
    /// and the heaviest questions are scaled down.
    pub(crate) fn weights(&self) -> Vec<f64> {
        let share = |(&kept, &group): (&bool, &usize)| match kept {
            true => 1.0 / self.group_sizes[group] as f64,
            false => 0.0,
        };
        let mut weights: Vec<f64> = self.kept.iter().zip(&self.group).map(share).collect();
        let mut totals = vec![Cells::<f64>::default(); self.counts.len()];
        for (index, weight) in weights.iter().enumerate() {
            let (question, kind, place) = self.cell(index);
            totals[question][kind][place] += weight;
        }
        let wanted = self.capped(self.evened(&totals));
        for (index, weight) in weights.iter_mut().enumerate().filter(|(index, _)| self.kept[*index]) {
            let (question, kind, place) = self.cell(index);
            *weight *= wanted[question][kind][place] / totals[question][kind][place];
        }
        weights
    }

    /// Each side gets the harmonic mean of the two, which is what the average of their means is worth.
    fn evened(&self, totals: &[Cells<f64>]) -> Vec<Cells<f64>> {
        let even = |[first, across, second]: [f64; 3]| match 2.0 * first * second / (first + second) {
            mean if mean > 0.0 && first != second => [mean, across, mean],
            _ => [first, across, second],
        };
        let of_question = |(at, cells): (usize, &Cells<f64>)| match self.has_both_kinds(at) {
            true => cells.map(even),
            false => *cells,
        };
        totals.iter().enumerate().map(of_question).collect()
    }

    fn capped(&self, mut totals: Vec<Cells<f64>>) -> Vec<Cells<f64>> {
        let sum = |cells: &Cells<f64>| cells.as_flattened().iter().sum::<f64>();
        let informative = (0..totals.len()).filter(|&at| self.has_both_kinds(at));
        let mut sums: Vec<f64> = informative.map(|at| sum(&totals[at])).collect();
        sums.sort_by(f64::total_cmp);
        let limit = sums.get(sums.len().saturating_sub(1) / 2).map_or(f64::INFINITY, |sum| MAX_WEIGHT * sum);
        for cells in totals.iter_mut().filter(|cells| sum(cells) > limit) {
            let factor = limit / sum(cells);
            cells.as_flattened_mut().iter_mut().for_each(|total| *total *= factor);
        }
        totals
    }

    /// A question with both kinds of pair keeps one of each kind in each place.
    pub(crate) fn can_spare(&self, index: usize) -> bool {
        let (question, kind, place) = self.cell(index);
        self.kept[index] && (self.counts[question][kind][place] > 1 || !self.has_both_kinds(question))
    }

    pub(crate) fn drop(&mut self, index: usize) {
        let (question, kind, place) = self.cell(index);
        self.kept[index] = false;
        self.group_sizes[self.group[index]] -= 1;
        self.counts[question][kind][place] -= 1;
    }

    fn cell(&self, index: usize) -> (usize, usize, usize) {
        (self.question[index], usize::from(self.pairs[index].different), self.places[index] as usize)
    }

    fn has_both_kinds(&self, question: usize) -> bool {
        !self.counts[question].contains(&[0; 3])
    }
}
