//! Samples and pairs of large corpora.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use dissensus_corpus::{Corpus, Error, Passage, Sample};

fn crowd(count: usize, questions: usize) -> Vec<Passage> {
    let passage = |n: usize| Passage {
        stance: Some((n / questions % 2).to_string()),
        ..Passage::new(n.to_string(), format!("Q{}", n % questions), format!("text {n}"))
    };
    (0..count).map(passage).collect()
}

#[test]
fn a_sample_follows_its_seed_and_not_the_order_of_rows() {
    let draw = |passages: Vec<Passage>, per_side, seed| -> BTreeSet<String> {
        let sample = Sample { questions: NonZeroUsize::new(3), per_side: NonZeroUsize::new(per_side) };
        Corpus::new(passages).unwrap().sample(sample, seed).passages().iter().map(|p| p.id.clone()).collect()
    };
    let drawn = draw(crowd(200, 5), 4, 1);
    assert_eq!(drawn.len(), 3 * 2 * 4);
    assert_eq!(drawn, draw(crowd(200, 5).into_iter().rev().collect(), 4, 1));
    assert_ne!(drawn, draw(crowd(200, 5), 4, 2));
    assert!(drawn.is_subset(&draw(crowd(200, 5), 6, 1)));
}

#[test]
fn too_many_pairs_are_refused() {
    assert!(matches!(Corpus::new(crowd(50_000, 1)).unwrap().pairs(), Err(Error::TooManyPairs { .. })));
}
