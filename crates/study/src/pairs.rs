//! A corpus's pairs and their controls, in the terms of the statistics.

use dissensus_corpus::{Control, Corpus, Wording, WordingGap};
use dissensus_stats::{Covariate, Design};
use rayon::prelude::*;

use crate::{Error, Settings};

#[derive(Clone)]
pub(crate) struct Pairs {
    pub pairs: Vec<dissensus_corpus::Pair>,
    pub facts: Vec<dissensus_stats::Pair>,
    pub covariates: Vec<Covariate>,
}

impl Pairs {
    /// With the controls that need no model.
    pub(crate) fn of(corpus: &Corpus) -> Result<Self, Error> {
        let (pairs, works, authors) = (corpus.pairs()?, corpus.work_numbers(), corpus.author_numbers());
        let facts = pairs.iter().map(|pair| dissensus_stats::Pair {
            question: pair.question,
            different: pair.different,
            works: pair.passages.map(|passage| works[passage]),
            authors: pair.passages.map(|passage| authors[passage]),
        });
        let wording = Wording::of(corpus.passages().iter().map(|passage| passage.text.as_str()));
        let gaps: Vec<WordingGap> = pairs.par_iter().map(|pair| wording.gap(pair.passages)).collect();
        let covariate = |name: &str, match_on, value: fn(&WordingGap) -> f64| Covariate {
            name: name.into(),
            values: gaps.iter().map(value).collect(),
            match_on,
        };
        let mut covariates = vec![
            covariate("characters", true, |gap| gap.characters),
            covariate("length_gap", true, |gap| gap.length_gap),
            covariate("length_mean", false, |gap| gap.length_mean),
            covariate("words", false, |gap| gap.words),
            covariate("words_once", false, |gap| gap.words_once),
            covariate("rare_words", false, |gap| gap.rare_words),
            covariate("word_pairs", false, |gap| gap.word_pairs),
        ];
        // A chat reading sees the question's words too, which hides how far a passage only echoes them.
        let prompts: Vec<String> =
            corpus.passages().iter().map(|p| format!("{}\n{}", p.text, p.question)).collect();
        let wording = Wording::of(prompts.iter().map(String::as_str));
        let values = pairs.par_iter().map(|pair| wording.gap(pair.passages).words_once).collect();
        covariates.push(Covariate { name: "words_with_question".into(), values, match_on: false });
        covariates.extend(corpus.controls().iter().flat_map(|&control| optional(control, corpus, &pairs)));
        Ok(Self { facts: facts.collect(), pairs, covariates })
    }

    pub(crate) fn members(&self) -> Vec<[usize; 2]> {
        self.pairs.iter().map(|pair| pair.passages).collect()
    }

    /// The indices of the pairs that no judge doubted. `None` if that is all of them.
    pub(crate) fn unanimous(&self) -> Option<Vec<usize>> {
        let kept: Vec<usize> = (0..self.pairs.len()).filter(|&index| self.pairs[index].unanimous).collect();
        (kept.len() < self.pairs.len()).then_some(kept)
    }

    pub(crate) fn subset(&self, kept: &[usize]) -> Self {
        fn pick<T: Copy>(all: &[T], kept: &[usize]) -> Vec<T> {
            kept.iter().map(|&index| all[index]).collect()
        }
        let narrow = |all: &Covariate| Covariate {
            name: all.name.clone(),
            values: pick(&all.values, kept),
            match_on: all.match_on,
        };
        Self {
            pairs: pick(&self.pairs, kept),
            facts: pick(&self.facts, kept),
            covariates: self.covariates.iter().map(narrow).collect(),
        }
    }

    pub(crate) fn design(&self, settings: &Settings) -> Result<Design, dissensus_stats::Error> {
        Design::new(
            &self.facts,
            &self.covariates,
            &dissensus_stats::Settings { seed: settings.seed, ..settings.comparison },
        )
    }
}

/// A control's gap. Pairs for which it is unknown get a term of their own, so the zero that stands in
/// for their gap has no bearing on the fit.
fn optional(control: Control, corpus: &Corpus, pairs: &[dissensus_corpus::Pair]) -> Vec<Covariate> {
    let passages = corpus.passages();
    let gaps: Vec<Option<f64>> = pairs
        .par_iter()
        .map(|pair| control.gap(&passages[pair.passages[0]], &passages[pair.passages[1]]))
        .collect();
    let covariate = |name: String, value: fn(&Option<f64>) -> f64| Covariate {
        name,
        values: gaps.iter().map(value).collect(),
        match_on: false,
    };
    let mut covariates = vec![covariate(control.to_string(), |gap| gap.unwrap_or(0.0))];
    if gaps.contains(&None) {
        covariates.push(covariate(format!("{control}_unknown"), |gap| f64::from(gap.is_none())));
    }
    covariates
}
