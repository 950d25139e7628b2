//! Samples and pairs of large corpora.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use dissensus_corpus::{Corpus, Error, Passage, Sample};
use proptest::prelude::*;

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

fn written_by(authors: &[Option<u8>]) -> Corpus {
    let signed = |(passage, author): (Passage, &Option<u8>)| Passage {
        author: author.map(|n| n.to_string()),
        ..passage
    };
    Corpus::new(crowd(authors.len(), 1).into_iter().zip(authors).map(signed).collect()).unwrap()
}

#[test]
fn a_prolific_author_costs_only_the_pairs_that_they_are_in() {
    // Trying every two of these would take minutes.
    let corpus = written_by(&[vec![Some(0); 200_000], vec![Some(1)]].concat());
    assert_eq!([corpus.pairs().unwrap().len(), corpus.pairs_to_judge().unwrap().len()], [200_000; 2]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_two_rivals_are_paired_in_order(authors in prop::collection::vec(prop::option::of(0..3_u8), 0..12)) {
        let all = (0..authors.len()).flat_map(|a| (a + 1..authors.len()).map(move |b| [a, b]));
        let expected: Vec<_> = all.filter(|&[a, b]| authors[a].is_none() || authors[a] != authors[b]).collect();
        prop_assert_eq!(written_by(&authors).pairs_to_judge().unwrap(), expected);
    }
}
