//! New passages on a saved axis.

use std::fmt;

use dissensus_corpus::{Corpus, Passage};
use dissensus_stats::Axis;
use dissensus_store::{Cache, Observer};
use ndarray::ArrayView2;

use super::partings::mean;
use crate::readings::source::failed;
use crate::readings::steps::expect;
use crate::readings::store::Request;
use crate::{Error, Input, ModelCard, SavedAxis, StateSource};

/// A new passage's position.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Placed {
    /// In the standard deviations of the axis's study.
    pub position: f64,
    /// What it is measured from.
    pub centre: Centre,
}

/// Where a question's zero lies. A question pulls all its passages along the axis, so each needs its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Centre {
    /// At the mean of the study's own passages on this question.
    Study,
    /// At the mean of the new passages on it, since the study did not have it.
    Given,
    /// At the mean over the study's questions, since this is the only passage on a new one.
    AllQuestions,
}

impl SavedAxis {
    /// Refuses a source with other weights than the axis's.
    pub fn check(&self, source: &dyn StateSource) -> Result<ModelCard, Error> {
        match source.describe().map_err(failed("the model"))? {
            card if card.fingerprint == self.model.fingerprint => Ok(card),
            card => Err(Error::OtherModel { made_for: Box::new(self.model.clone()), model: Box::new(card) }),
        }
    }

    /// Places one text on a question, as [`score`](Self::score) would. Nothing of it is cached.
    pub fn place(&self, question: &str, text: &str, source: &dyn StateSource) -> Result<Placed, Error> {
        self.check(source)?;
        let corpus = Corpus::new(vec![Passage::new("text", question, text)])?;
        let read =
            source.read(&[self.input(&corpus.passages()[0])], &[self.layer]).map_err(failed("the text"))?;
        expect("readouts", read.len(), 1)?;
        Ok(self.placed(&corpus, read[0].states.view())[0])
    }

    /// Places each passage, whatever its stance. A source with other weights than the axis's is refused.
    pub fn score(
        &self,
        corpus: &Corpus,
        source: &dyn StateSource,
        cache: &Cache,
        mut progress: impl Observer,
    ) -> Result<Vec<Placed>, Error> {
        let card = self.check(source)?;
        let passages = corpus.passages();
        let name = |at: usize| crate::study::name_passage(corpus, at);
        let inputs: Vec<Input<'_>> = passages.iter().map(|passage| self.input(passage)).collect();
        if let Some((at, why)) =
            inputs.iter().enumerate().find_map(|(at, input)| Some((at, source.objection(input)?)))
        {
            return Err(Error::Source { what: name(at), source: why.into() });
        }
        let (inputs, order) =
            (inputs.into_iter().map(|input| vec![input]).collect(), (0..passages.len()).collect());
        let request =
            Request { source, card: &card, layers: &[self.layer], inputs, order, name: Box::new(name) };
        let states = request.read(cache, "Reading passages", &mut progress)?.0;
        Ok(self.placed(corpus, states[0].values.index_axis(ndarray::Axis(0), 0)))
    }

    /// `states` has a row for each passage.
    fn placed(&self, corpus: &Corpus, states: ArrayView2<'_, f32>) -> Vec<Placed> {
        let effects = self.effects.values().copied().enumerate().collect();
        let axis = Axis { direction: self.direction.clone().into(), effects, deviation: self.deviation };
        let names: Vec<&String> = self.effects.keys().collect();
        let numbered = |(name, value): (String, f64)| Some((names.binary_search(&&name).ok()?, value));
        let place = |(at, passage): (usize, &Passage)| {
            let terms: Vec<_> = self.terms.of_passage(passage).into_iter().filter_map(numbered).collect();
            axis.place(states.row(at), &terms)
        };
        self.centred(corpus, &corpus.passages().iter().enumerate().map(place).collect::<Vec<_>>())
    }

    fn input<'a>(&self, passage: &'a Passage) -> Input<'a> {
        match self.prompts.input(self.reading, passage) {
            Input::Plain { text, .. } if self.passages_alone => Input::Plain { context: "", text },
            input => input,
        }
    }

    fn centred(&self, corpus: &Corpus, positions: &[f64]) -> Vec<Placed> {
        let (questions, number_of) = (corpus.questions(), corpus.question_finder());
        let overall = self.centres.values().sum::<f64>() / self.centres.len() as f64;
        let own = |(_, members): &(&str, Vec<usize>)| match members.len() {
            1 => (overall, Centre::AllQuestions),
            _ => (mean(members, positions), Centre::Given),
        };
        let mut centres: Vec<(f64, Centre)> = questions.iter().map(own).collect();
        for (question, &centre) in &self.centres {
            number_of(question).into_iter().for_each(|at| centres[at] = (centre, Centre::Study));
        }
        let mut placed = vec![Placed { position: 0.0, centre: Centre::Given }; positions.len()];
        for ((_, members), (zero, centre)) in questions.iter().zip(centres) {
            members.iter().for_each(|&at| placed[at] = Placed { position: positions[at] - zero, centre });
        }
        placed
    }
}

impl fmt::Display for Centre {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Study => "study",
            Self::Given => "given",
            Self::AllQuestions => "all questions",
        })
    }
}
