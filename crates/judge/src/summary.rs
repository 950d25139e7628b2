//! Majority, unanimity and agreement.

use std::collections::BTreeMap;

use dissensus_corpus::{Choice, Language};
use dissensus_stats::{cohen_kappa, krippendorff_alpha};
use serde::Serialize;

use crate::panel::Judge;

/// What a panel said. A judge who failed on an item still counts as one of its panel.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Summary {
    /// The pairs or features.
    pub items: usize,
    /// For each answer, the items where more than half of the panel gave it.
    pub majority: Vec<Count>,
    /// For each answer, the items where the whole panel gave it.
    pub unanimous: Vec<Count>,
    /// The items where no answer has a majority.
    pub undecided: usize,
    /// Each judge's answers and failures.
    pub judges: Vec<JudgeSummary>,
    /// One for every two judges.
    pub agreement: Vec<Agreement>,
    /// Krippendorff's alpha over all votes, where it is defined.
    pub alpha: Option<f64>,
    /// How often each name was masked.
    pub masked: BTreeMap<String, usize>,
}

/// How many items have an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Count {
    /// The answer's English word.
    pub answer: &'static str,
    /// The items that have it.
    pub items: usize,
}

/// What one judge said.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct JudgeSummary {
    /// Their name in the table.
    pub name: String,
    /// The model or sheet.
    pub source: String,
    /// How often they gave each answer.
    pub answers: Vec<Count>,
    /// How often they gave none, by cause.
    pub failures: BTreeMap<String, usize>,
}

/// How far two judges agree.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Agreement {
    /// Their names.
    pub judges: [String; 2],
    /// The items that both answered.
    pub items: usize,
    /// Those that they answered alike.
    pub alike: usize,
    /// Cohen's kappa over `items`, where it is defined.
    pub kappa: Option<f64>,
}

impl Summary {
    pub(crate) fn of<T: Choice>(items: usize, judges: &[Judge<T>], masked: BTreeMap<String, usize>) -> Self {
        let votes: Vec<Vec<T>> =
            (0..items).map(|row| judges.iter().filter_map(|judge| judge.vote(row)).collect()).collect();
        let with_at_least = |needed: usize| {
            let has = |votes: &[T], answer: T| votes.iter().filter(|&&vote| vote == answer).count() >= needed;
            counts(|answer| votes.iter().filter(|votes| has(votes, answer)).count())
        };
        let majority = with_at_least(judges.len() / 2 + 1);
        let mut agreement = Vec::new();
        for (done, a) in judges.iter().enumerate() {
            for b in &judges[done + 1..] {
                let both: Vec<(T, T)> = (0..items).filter_map(|row| a.vote(row).zip(b.vote(row))).collect();
                agreement.push(Agreement {
                    judges: [a.name.clone(), b.name.clone()],
                    items: both.len(),
                    alike: both.iter().filter(|(a, b)| a == b).count(),
                    kappa: cohen_kappa(&both),
                });
            }
        }
        Self {
            items,
            undecided: items - majority.iter().map(|count| count.items).sum::<usize>(),
            majority,
            unanimous: with_at_least(judges.len().max(1)),
            judges: judges.iter().map(Judge::summary).collect(),
            agreement,
            alpha: krippendorff_alpha(&votes),
            masked,
        }
    }
}

impl<T: Choice> Judge<T> {
    fn vote(&self, row: usize) -> Option<T> {
        self.votes[row].as_ref().ok().copied()
    }

    fn summary(&self) -> JudgeSummary {
        let mut failures = BTreeMap::new();
        for failure in self.votes.iter().filter_map(|vote| vote.as_ref().err()) {
            *failures.entry(failure.to_string()).or_default() += 1;
        }
        let answers = counts(|answer| self.votes.iter().filter(|&vote| *vote == Ok(answer)).count());
        JudgeSummary { name: self.name.clone(), source: self.source.clone(), answers, failures }
    }
}

fn counts<T: Choice>(items: impl Fn(T) -> usize) -> Vec<Count> {
    T::ALL
        .iter()
        .map(|&answer| Count { answer: answer.word(Language::English), items: items(answer) })
        .collect()
}
