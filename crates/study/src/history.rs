//! The historical question: do the features that are followed part the two central authors on each of
//! their oppositions, and follow one pole of a concept? Each has few passages, so it is described and
//! not tested.

use std::collections::{BTreeMap, BTreeSet};

use dissensus_corpus::{Opposition, Passage};
use serde::{Deserialize, Serialize};

use crate::pairings::is_by;
use crate::{Findings, Part, Study};

/// The oppositions and their concepts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The central pairing. Differences are the first author's value less the second's.
    pub authors: [String; 2],
    /// The labels of the features that are followed. Each list of features below is in this order.
    pub features: Vec<String>,
    /// The questions outside the oppositions on which the two only agree, which give each feature's usual gap between them.
    pub agreeing_questions: usize,
    /// Each opposition.
    pub oppositions: Vec<OppositionResult>,
    /// Each concept.
    pub concepts: Vec<Concept>,
}

/// One dispute between the two.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OppositionResult {
    /// What it is called.
    pub name: String,
    /// The name in the reader's language.
    pub gloss: Option<String>,
    /// Each side's key and its position in a sentence.
    pub positions: Vec<(String, String)>,
    /// Whether no feature was chosen on any of its questions.
    pub held_out: bool,
    /// What each author wrote on it.
    pub sides: [Side; 2],
    /// Their pairs on it that agree, and those that disagree.
    pub pairs: [usize; 2],
    /// For each feature; absent where they never disagree on it, or never agree elsewhere.
    pub features: Vec<Option<Separation>>,
}

/// One author's passages on an opposition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Side {
    /// How many there are.
    pub passages: usize,
    /// The works that they come from.
    pub works: usize,
    /// The dates of those that have one.
    pub dates: Vec<String>,
}

/// One feature on one opposition.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Separation {
    /// The mean difference in the pairs that disagree, less the usual gap, in the feature's deviations over all passages.
    pub difference: f64,
    /// The share of the agreeing questions whose own difference is smaller in size.
    pub beyond: f64,
    /// Whether that share reaches the one asked against random features.
    pub separates: bool,
}

/// An idea that several oppositions share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Concept {
    /// What it is called.
    pub name: String,
    /// Its questions on which the two authors' passages take both poles.
    pub questions: usize,
    /// The other authors' passages on those questions.
    pub other_passages: usize,
    /// For each feature.
    pub features: Vec<ConceptFeature>,
}

/// One feature on one concept. Each author's own level, from passages outside the oppositions, is taken off first.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ConceptFeature {
    /// The mean over questions of its value at the concept's pole less that at the other, in its deviations.
    pub difference: f64,
    /// The questions that go the way of that mean.
    pub questions_alike: usize,
    /// The other authors' passages that lie on their own pole's side of the two authors' midpoint.
    pub others_alike: usize,
}

struct Rivals<'a> {
    study: &'a Study,
    authors: &'a [String; 2],
    /// For each question, their pairs that agree and that disagree, with the first author's passage first.
    pairs: BTreeMap<&'a String, [Vec<[usize; 2]>; 2]>,
    /// The questions of all the oppositions.
    disputed: BTreeSet<&'a String>,
    /// Each feature's value in each passage, in its deviations.
    features: Vec<Vec<f64>>,
}

impl Study {
    pub(crate) fn history(&self, findings: &Findings) -> Option<History> {
        let (passages, oppositions) = (self.corpus.passages(), self.corpus.oppositions());
        let central = self.settings.pairings.first().filter(|_| !oppositions.is_empty())?;
        let mut pairs: BTreeMap<_, [Vec<_>; 2]> = BTreeMap::new();
        for pair in
            self.pairs.pairs.iter().filter(|pair| central.joins(pair.passages.map(|at| &passages[at])))
        {
            let mut members = pair.passages;
            members.sort_by_key(|&at| !is_by(&passages[at], &central.authors[0]));
            pairs.entry(&passages[members[0]].question).or_default()[usize::from(pair.different)]
                .push(members);
        }
        let results = findings.results.features.as_ref();
        let followed =
            || results.iter().flat_map(|results| results.followed().map(move |result| (results, result)));
        let rivals = Rivals {
            study: self,
            authors: &central.authors,
            pairs,
            disputed: oppositions.iter().flat_map(|opposition| &opposition.questions).collect(),
            features: followed().map(|(_, result)| standardized(findings.features.values(result))).collect(),
        };
        let mut concepts: Vec<&String> = Vec::new();
        for concept in oppositions.iter().filter_map(|opposition| opposition.concept.as_ref()) {
            concepts.extend(Some(concept).filter(|concept| !concepts.contains(concept)));
        }
        Some(History {
            authors: central.authors.clone(),
            features: followed().map(|(results, result)| results.label(result)).collect(),
            agreeing_questions: rivals.agreeing().count(),
            oppositions: oppositions
                .iter()
                .map(|opposition| rivals.opposition(opposition, findings))
                .collect(),
            concepts: concepts.into_iter().map(|concept| rivals.concept(concept)).collect(),
        })
    }
}

impl Rivals<'_> {
    /// The pairs of each question outside the oppositions on which the two only agree.
    fn agreeing(&self) -> impl Iterator<Item = &Vec<[usize; 2]>> {
        let calm = self
            .pairs
            .iter()
            .filter(|(question, [_, different])| different.is_empty() && !self.disputed.contains(*question));
        calm.map(|(_, [same, _])| same)
    }

    fn opposition(&self, opposition: &Opposition, findings: &Findings) -> OppositionResult {
        let (passages, works) = (self.study.corpus.passages(), self.study.corpus.work_numbers());
        let is_its = |question: &String| opposition.questions.contains(question);
        let side = |author: &String| {
            let own = || {
                (0..passages.len())
                    .filter(|&at| is_its(&passages[at].question) && is_by(&passages[at], author))
            };
            let dates: BTreeSet<_> =
                own().filter_map(|at| Some((passages[at].year(), passages[at].date.clone()?))).collect();
            Side {
                passages: own().count(),
                works: own().map(|at| works[at]).collect::<BTreeSet<_>>().len(),
                dates: dates.into_iter().map(|(_, date)| date).collect(),
            }
        };
        let its_pairs = self.pairs.iter().filter(|(question, _)| is_its(question));
        let pairs: [Vec<[usize; 2]>; 2] =
            [0, 1].map(|kind| its_pairs.clone().flat_map(|(_, pairs)| pairs[kind].clone()).collect());
        let needed = self.study.settings.dictionary.clone().unwrap_or_default().screen.beat_share;
        let separation = |values: &Vec<f64>| {
            let gap = |pairs: &Vec<[usize; 2]>| mean(pairs.iter().map(|&[a, b]| values[a] - values[b]));
            let calm: Vec<f64> = self.agreeing().filter_map(gap).collect();
            let usual = mean(calm.iter().copied())?;
            let difference = gap(&pairs[1])? - usual;
            let beyond =
                mean(calm.iter().map(|gap| f64::from((gap - usual).abs() + 1e-9 < difference.abs())))?;
            Some(Separation { difference, beyond, separates: beyond > 0.0 && beyond >= needed })
        };
        let mut questions = findings.results.design.by_question.iter().filter(|row| is_its(&row.question));
        OppositionResult {
            name: opposition.name.clone(),
            gloss: opposition.gloss.clone(),
            positions: opposition.positions.clone(),
            held_out: questions.all(|row| row.part == Part::Judge),
            sides: self.authors.each_ref().map(side),
            pairs: pairs.each_ref().map(Vec::len),
            features: self.features.iter().map(separation).collect(),
        }
    }

    fn concept(&self, name: &String) -> Concept {
        let (corpus, passages) = (&self.study.corpus, self.study.corpus.passages());
        let is_rival = |passage: &Passage| self.authors.iter().any(|author| is_by(passage, author));
        let its_oppositions =
            corpus.oppositions().iter().filter(|opposition| opposition.concept.as_ref() == Some(name));
        let poles: BTreeMap<&String, bool> = its_oppositions
            .flat_map(|opposition| {
                opposition.questions.iter().filter_map(|question| Some((question, opposition.pole_is_yes?)))
            })
            .collect();
        let yes = corpus.affirming_stance();
        // For each question, the rivals' passages and the others', away from the pole and at it.
        let sorted = |(question, pole_is_yes): (&String, bool)| {
            let mut groups: [[Vec<usize>; 2]; 2] = Default::default();
            for (at, passage) in
                passages.iter().enumerate().filter(|(_, p)| p.question == *question && p.stance.is_some())
            {
                let at_pole = (passage.stance.as_deref() == yes) == pole_is_yes;
                groups[usize::from(!is_rival(passage))][usize::from(at_pole)].push(at);
            }
            groups[0].iter().all(|side| !side.is_empty()).then_some(groups)
        };
        let questions: Vec<[[Vec<usize>; 2]; 2]> = poles.into_iter().filter_map(sorted).collect();

        let of_feature = |values: &Vec<f64>| {
            let level = |author: &Option<String>| {
                let elsewhere = passages
                    .iter()
                    .zip(values)
                    .filter(|(p, _)| p.author == *author && !self.disputed.contains(&p.question));
                mean(elsewhere.map(|(_, &value)| value)).unwrap_or(0.0)
            };
            let own = |at: &usize| values[*at] - level(&passages[*at].author);
            let ends = |[rivals, _]: &[[Vec<usize>; 2]; 2]| {
                rivals.each_ref().map(|side| mean(side.iter().map(own)).unwrap_or(0.0))
            };
            let difference = mean(questions.iter().map(ends).map(|[away, at]| at - away)).unwrap_or(0.0);
            let mut feature = ConceptFeature { difference, questions_alike: 0, others_alike: 0 };
            for question in &questions {
                let [away, at] = ends(question);
                feature.questions_alike += usize::from((at - away) * difference > 0.0);
                for (side, sign) in question[1].iter().zip([-1.0, 1.0]) {
                    let is_alike =
                        |passage: &&usize| (own(passage) - (away + at) / 2.0) * sign * difference > 0.0;
                    feature.others_alike += side.iter().filter(is_alike).count();
                }
            }
            feature
        };
        Concept {
            name: name.clone(),
            questions: questions.len(),
            other_passages: questions.iter().flat_map(|[_, others]| others).map(Vec::len).sum(),
            features: self.features.iter().map(of_feature).collect(),
        }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

fn standardized(values: Vec<f64>) -> Vec<f64> {
    let centre = mean(values.iter().copied()).unwrap_or(0.0);
    let deviation = mean(values.iter().map(|value| (value - centre).powi(2))).unwrap_or(0.0).sqrt();
    values.into_iter().map(|value| (value - centre) / deviation.max(f64::MIN_POSITIVE)).collect()
}
