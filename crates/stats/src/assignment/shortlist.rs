//! One row's best few columns, from scores that come a part at a time.

use super::solve::Edge;

/// Nearly every run of this many holds nothing of interest, and testing a whole run vectorises.
const RUN: usize = 16;

#[derive(Clone)]
pub(super) struct Shortlist {
    kept: usize,
    /// What a newcomer's score less its price must exceed.
    bar: f32,
    entries: Vec<(f32, Edge)>,
}

impl Shortlist {
    pub(super) fn new(kept: usize) -> Self {
        Self { kept, bar: f32::NEG_INFINITY, entries: Vec::with_capacity(2 * kept + RUN) }
    }

    pub(super) fn offer(&mut self, columns: &[usize], scores: &[f32], prices: &[f32]) {
        for ((scores, prices), columns) in scores.chunks(RUN).zip(prices.chunks(RUN)).zip(columns.chunks(RUN))
        {
            let bar = self.bar;
            if !scores.iter().zip(prices).fold(false, |any, (score, price)| any | (score - price > bar)) {
                continue;
            }
            for ((&score, price), &column) in scores.iter().zip(prices).zip(columns) {
                if score - price > bar {
                    self.entries.push((score - price, Edge { column: column as u32, score }));
                }
            }
            if self.entries.len() >= 2 * self.kept {
                self.bar = self.entries.select_nth_unstable_by(self.kept - 1, |a, b| b.0.total_cmp(&a.0)).1.0;
                self.entries.truncate(self.kept);
            }
        }
    }

    /// Best first.
    pub(super) fn finish(mut self) -> Vec<Edge> {
        self.entries.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.column.cmp(&b.1.column)));
        self.entries.iter().take(self.kept).map(|entry| entry.1).collect()
    }
}
