//! The regression's columns for who wrote a pair.

use serde::{Deserialize, Serialize};

use crate::Pair;
use crate::design::number;

/// Solving for the effects takes the cube of their number.
const MAX_EFFECTS: usize = 1_000;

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
}

impl AuthorColumns {
    pub(crate) fn new(pairs: &[Pair], pairs_per_pairing: f64) -> Self {
        if pairs.iter().all(|pair| pair.authors == [None; 2]) {
            return Self { kind: AuthorEffects::None, count: 0, of_pair: vec![[None; 2]; pairs.len()] };
        }
        let (pairing, count) = number(pairs.iter().map(|Pair { authors: [a, b], .. }| [a.min(b), a.max(b)]));
        if count <= MAX_EFFECTS && count as f64 * pairs_per_pairing <= pairs.len() as f64 {
            let of_pair = pairing.into_iter().map(|pairing| [Some(pairing), None]).collect();
            return Self { kind: AuthorEffects::Pairing, count, of_pair };
        }

        let (author, count) = number(pairs.iter().flat_map(|pair| pair.authors));
        let mut uses = vec![0_usize; count];
        author.iter().for_each(|&author| uses[author] += 1);
        let mut commonest: Vec<usize> = (0..count).collect();
        commonest.sort_by_key(|&author| std::cmp::Reverse(uses[author]));
        let mut column = vec![None; count];
        for (rank, &author) in commonest.iter().take(MAX_EFFECTS).enumerate() {
            column[author] = Some(rank);
        }
        let of_pair =
            author.as_chunks().0.iter().map(|both: &[usize; 2]| both.map(|author| column[author])).collect();
        Self { kind: AuthorEffects::Author, count: count.min(MAX_EFFECTS), of_pair }
    }
}
