//! The two sides of each question, as its pairs imply them.
//!
//! A gap grows with the oddness of either passage. So if the larger side is the more uniform, it supplies
//! most of the agreeing pairs, and those lie close with no stance at all. The cure is to count both
//! sides' agreeing pairs alike. A side of several passages by one author has none, and leaves it to the effects
//! of authors and of the smaller side. A lone passage may be odd in a way that nothing else in the study is.

use std::collections::BTreeMap;

use crate::{Covariate, Pair};

/// Where a pair lies in its question.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    FirstSide,
    Across,
    SecondSide,
}

pub(crate) struct Sides {
    pub places: Vec<Place>,
    /// The pairs that cannot tell stance from oddness.
    pub set_aside: Vec<bool>,
    /// How many of each pair's passages are on the smaller side, less those on the larger.
    minority: Vec<f64>,
}

impl Sides {
    pub(crate) fn of(pairs: &[Pair], members: &[[usize; 2]]) -> Self {
        let mut by_question: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        (0..pairs.len()).for_each(|at| by_question.entry(pairs[at].question).or_default().push(at));
        let mut sides = Self::unknown(pairs.len());
        for own in by_question.into_values() {
            let (ends, count) = crate::design::number(own.iter().flat_map(|&at| members[at]));
            let links = ends.as_chunks().0.iter().zip(&own);
            let links: Vec<Link> =
                links.map(|(&ends, &at)| Link { ends, different: pairs[at].different }).collect();
            let side = divide(&links, count);
            let place = |link: &Link| match link.ends.map(|end| side[end]) {
                [false, false] => Place::FirstSide,
                [true, true] => Place::SecondSide,
                _ => Place::Across,
            };
            let places: Vec<Place> = links.iter().map(place).collect();
            let second_is_smaller = count.cmp(&(2 * side.iter().filter(|&&second| second).count())) as i8;
            for ((at, place), aside) in own.into_iter().zip(&places).zip(set_aside(&links, &places, &side)) {
                (sides.places[at], sides.set_aside[at]) = (*place, aside);
                sides.minority[at] = f64::from(second_is_smaller * (*place as i8 - 1));
            }
        }
        sides
    }

    /// For rows that share no passage.
    pub(crate) fn unknown(pairs: usize) -> Self {
        Self { places: vec![Place::Across; pairs], set_aside: vec![false; pairs], minority: vec![0.0; pairs] }
    }
}

impl Covariate {
    /// `smaller_side`: 1 for a pair within its question's smaller side, and -1 for one within the larger.
    /// `None` if the sides are equal on every question. `members` gives each pair's passages.
    ///
    /// Weights make the two sides count alike. This keeps the other controls from undoing that.
    pub fn smaller_side(pairs: &[Pair], members: &[[usize; 2]]) -> Option<Self> {
        let values = (members.len() == pairs.len()).then(|| Sides::of(pairs, members).minority)?;
        let varies = values.iter().any(|&value| value != 0.0);
        varies.then(|| Self { name: "smaller_side".into(), values, match_on: false })
    }
}

/// A pair, with its passages numbered within the question.
struct Link {
    ends: [usize; 2],
    different: bool,
}

/// Whether each passage is on the second side. Judges can contradict one another, so passages then change
/// sides for as long as that leaves fewer contradictions.
fn divide(links: &[Link], passages: usize) -> Vec<bool> {
    let mut known = vec![None; passages];
    while let Some(first) = known.iter().position(Option::is_none) {
        known[first] = Some(false);
        let mut is_spreading = true;
        while std::mem::take(&mut is_spreading) {
            for &Link { ends: [a, b], different } in links {
                if let ((Some(side), None, next), _) | (_, (Some(side), None, next)) =
                    ((known[a], known[b], b), (known[b], known[a], a))
                {
                    (known[next], is_spreading) = (Some(side != different), true);
                }
            }
        }
    }
    let mut side: Vec<bool> = known.into_iter().flatten().collect();
    loop {
        let mut support = vec![0_i64; passages];
        for &Link { ends: [a, b], different } in links {
            let vote = if (side[a] != side[b]) == different { 1 } else { -1 };
            [a, b].into_iter().for_each(|end| support[end] += vote);
        }
        match (0..passages).min_by_key(|&at| support[at]).filter(|&at| support[at] < 0) {
            Some(worst) => side[worst] ^= true,
            None => return side,
        }
    }
}

/// In a question with both kinds of pair: those of a passage that stands alone, and then any that disagree
/// within a side and have no such on the other.
fn set_aside(links: &[Link], places: &[Place], side: &[bool]) -> Vec<bool> {
    let mut agrees = vec![false; side.len()];
    links.iter().filter(|link| !link.different).flat_map(|link| link.ends).for_each(|end| agrees[end] = true);
    if !agrees.contains(&true) {
        return vec![false; links.len()];
    }
    let by_one_author = [(false, Place::FirstSide), (true, Place::SecondSide)]
        .map(|(own, place)| side.iter().filter(|&&side| side == own).count() > 1 && !places.contains(&place));
    let is_lone =
        |link: &Link| link.ends.iter().any(|&end| !agrees[end] && !by_one_author[usize::from(side[end])]);
    let mut disagree = [false; 3];
    for (_, &place) in links.iter().zip(places).filter(|(link, _)| link.different && !is_lone(link)) {
        disagree[place as usize] = true;
    }
    let is_unmatched = |link: &Link, place: Place| link.different && !disagree[2 - place as usize];
    links.iter().zip(places).map(|(link, &place)| is_lone(link) || is_unmatched(link, place)).collect()
}
