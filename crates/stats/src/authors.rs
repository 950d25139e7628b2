//! The regression's columns for who wrote a pair.

use std::collections::HashSet;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::Pair;
use crate::design::number;

/// Solving for the effects takes the cube of their number.
const MAX_EFFECTS: usize = 1_000;
/// Two works or authors are as alike on one question as on the next. If they meet on this many, and have no
/// effect, that likeness would count as so many independent findings.
const RECURRING: usize = 3;

/// How style is controlled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthorEffects {
    /// Not at all: no author is known.
    None,
    /// An effect for each pairing of authors. Unknown authors count as one.
    Pairing,
    /// An effect for each author, since pairings are too many. Past the 1,000 authors with the most
    /// pairs, the rest count as one.
    Author,
}

/// For each pair, the columns in which it has a 1. A column listed twice has a 2.
pub(crate) struct AuthorColumns {
    pub kind: AuthorEffects,
    pub count: usize,
    pub of_pair: Vec<[Option<usize>; 2]>,
    /// For each pair, the further column of its two works or authors, if they recur.
    pub recurring: Vec<Option<usize>>,
}

impl AuthorColumns {
    /// Adds a column for any two works that recur, and for any two authors that do and have none.
    pub(crate) fn with_recurring(mut self, pairs: &[Pair], clusters: &[usize]) -> Self {
        let by_works = recurrences(pairs.iter().map(|pair| pair.works.map(Some)), clusters);
        let by_authors = recurrences(pairs.iter().map(|pair| pair.authors), clusters);
        let label = |at: usize| match (by_works[at], by_authors[at]) {
            (Some(works), _) => Some((true, works)),
            (_, Some(authors)) if self.kind == AuthorEffects::Author => Some((false, authors)),
            _ => None,
        };
        let recurring: Vec<_> = (0..pairs.len()).filter_map(|at| Some((at, label(at)?))).collect();
        let (columns, count) = commonest(recurring.iter().map(|(_, label)| label));
        for ((at, _), column) in recurring.iter().zip(columns) {
            self.recurring[*at] = column.map(|column| self.count + column);
        }
        self.count += count;
        self
    }

    pub(crate) fn new(pairs: &[Pair], pairs_per_pairing: f64) -> Self {
        let recurring = vec![None; pairs.len()];
        if pairs.iter().all(|pair| pair.authors == [None; 2]) {
            return Self {
                kind: AuthorEffects::None,
                count: 0,
                of_pair: vec![[None; 2]; pairs.len()],
                recurring,
            };
        }
        let (pairing, count) = number(pairs.iter().map(|Pair { authors: [a, b], .. }| [a.min(b), a.max(b)]));
        if count <= MAX_EFFECTS && count as f64 * pairs_per_pairing <= pairs.len() as f64 {
            let of_pair = pairing.into_iter().map(|pairing| [Some(pairing), None]).collect();
            return Self { kind: AuthorEffects::Pairing, count, of_pair, recurring };
        }

        let (columns, count) = commonest(pairs.iter().flat_map(|pair| pair.authors));
        Self { kind: AuthorEffects::Author, count, of_pair: columns.as_chunks().0.to_vec(), recurring }
    }
}

/// A column for each label, if it is among the commonest, and the number of columns.
fn commonest<T: Hash + Eq>(labels: impl Iterator<Item = T>) -> (Vec<Option<usize>>, usize) {
    let (labels, count) = number(labels);
    let mut uses = vec![0_usize; count];
    labels.iter().for_each(|&label| uses[label] += 1);
    let mut ranked: Vec<usize> = (0..count).collect();
    ranked.sort_by_key(|&label| std::cmp::Reverse(uses[label]));
    let mut column = vec![None; count];
    for (rank, &label) in ranked.iter().take(MAX_EFFECTS).enumerate() {
        column[label] = Some(rank);
    }
    (labels.into_iter().map(|label| column[label]).collect(), count.min(MAX_EFFECTS))
}

/// A number for each pair's two labels, if both are known and they meet in enough clusters.
fn recurrences(labels: impl Iterator<Item = [Option<usize>; 2]>, clusters: &[usize]) -> Vec<Option<usize>> {
    let labels: Vec<[Option<usize>; 2]> = labels.map(|[a, b]| [a.min(b), a.max(b)]).collect();
    let (numbers, count) = number(labels.iter());
    let mut uses = vec![0; count];
    numbers.iter().for_each(|&both| uses[both] += 1);
    let common = numbers.iter().zip(clusters).filter(|(both, _)| uses[**both] >= RECURRING);
    let mut meetings = vec![0; count];
    common.collect::<HashSet<_>>().into_iter().for_each(|(&both, _)| meetings[both] += 1);
    let recurs = |(both, [least, _]): (usize, [Option<usize>; 2])| {
        least.and((meetings[both] >= RECURRING).then_some(both))
    };
    numbers.into_iter().zip(labels).map(recurs).collect()
}
