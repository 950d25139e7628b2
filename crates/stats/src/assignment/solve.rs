//! A sparse assignment problem, by shortest augmenting paths.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Edge {
    pub column: u32,
    pub score: f32,
}

/// No known score exceeds its row's profit plus its column's price, and a matched one equals that.
/// No price is negative, and an unmatched column's is zero.
pub(super) struct Solution {
    pub matched: Vec<Edge>,
    pub profits: Vec<f64>,
    pub prices: Vec<f64>,
}

/// The edges must hold a matching of every row. `ceilings` only guides the choice among equally valid prices.
pub(super) fn solve(edges: &[Vec<Edge>], columns: usize, ceilings: &[f64]) -> Solution {
    let mut paths = Paths {
        edges,
        matched: vec![Edge::default(); edges.len()],
        owners: vec![None; columns],
        prices: vec![0.0; columns],
        distances: vec![f64::MAX; columns],
        reached_by: vec![(0, 0.0); columns],
    };
    (0..edges.len()).for_each(|row| paths.augment(row));

    // A row with profit to spare puts it on its column's price, which rules that column out for other rows.
    let Paths { matched, mut prices, .. } = paths;
    let mut profits = Vec::new();
    for ((own, edges), &ceiling) in matched.iter().zip(edges).zip(ceilings) {
        let net = |edge: &Edge| f64::from(edge.score) - prices[edge.column as usize];
        let next = edges.iter().filter(|edge| edge.column != own.column).map(net).fold(ceiling, f64::max);
        let spare = if next > f64::MIN { (net(own) - next).max(0.0) } else { 0.0 };
        profits.push(net(own) - spare);
        prices[own.column as usize] += spare;
    }
    Solution { matched, profits, prices }
}

struct Paths<'a> {
    edges: &'a [Vec<Edge>],
    matched: Vec<Edge>,
    owners: Vec<Option<usize>>,
    prices: Vec<f64>,
    /// Between searches, all are the maximum.
    distances: Vec<f64>,
    /// The row and the score of the edge that a search came to each column by.
    reached_by: Vec<(usize, f32)>,
}

impl Paths<'_> {
    /// Dijkstra's search from a free row to a free column, over the profit that each move gives up.
    fn augment(&mut self, start: usize) {
        let Self { edges, matched, owners, prices, distances, reached_by } = self;
        let net = |edge: &Edge| f64::from(edge.score) - prices[edge.column as usize];
        let (mut queue, mut touched) = (BinaryHeap::new(), Vec::new());
        // The nearest free column so far. Nothing further than it needs a place in the queue.
        let (mut end, mut length) = (0, f64::MAX);
        let (mut row, mut distance) = (start, 0.0);
        let mut profit = edges[start].iter().map(net).fold(f64::MIN, f64::max);
        loop {
            for edge in &edges[row] {
                let (column, further) = (edge.column as usize, distance + (profit - net(edge)).max(0.0));
                if further < distances[column] && further < length {
                    touched.extend((distances[column] == f64::MAX).then_some(column));
                    (distances[column], reached_by[column]) = (further, (row, edge.score));
                    match owners[column] {
                        // The bits of numbers that are not negative are in the numbers' order.
                        Some(owner) => queue.push(Reverse((further.to_bits(), owner))),
                        None => (end, length) = (column, further),
                    }
                }
            }
            let current = std::iter::from_fn(|| queue.pop())
                .map(|Reverse((bits, owner))| (f64::from_bits(bits), owner))
                .find(|&(distance, owner)| distance == distances[matched[owner].column as usize]);
            let Some(next) = current.filter(|next| next.0 < length) else { break };
            (distance, row) = next;
            profit = net(&matched[row]);
        }
        for column in touched {
            prices[column] += (length - std::mem::replace(&mut distances[column], f64::MAX)).max(0.0);
        }
        loop {
            let (row, score) = reached_by[end];
            owners[end] = Some(row);
            end = std::mem::replace(&mut matched[row], Edge { column: end as u32, score }).column as usize;
            if row == start {
                return;
            }
        }
    }
}
