//! The last stage: whether a feature, put from one passage into the other, moves the forced answer.

use std::collections::BTreeMap;

use dissensus_stats::{Mean, Verdict};
use dissensus_store::sha256;
use serde::{Deserialize, Serialize};

use super::reader::{Place, Reader};
use crate::pairs::Pairs;
use crate::{Error, FeatureResult, Reading, Swap, SwappedAnswers, steps};

/// With this many, beating them all is one chance in twenty.
const RANDOM_SETS: usize = 19;

impl Swap<'_> {
    /// The answers that a study asks for on each prompt: clean, with each of the three swaps, and with each random set.
    pub const VARIANTS: usize = 4 + RANDOM_SETS;
}

/// The swap of one block's followed features in one reading, on the held-out questions. Shifts are in the
/// log-odds of yes, toward the other passage's own answer, with questions as the units.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SwapResult {
    /// The reading that the features were found in.
    pub reading: Reading,
    /// Their block.
    pub layer: usize,
    /// The features.
    pub features: Vec<u32>,
    /// Passed if their shift is clear of zero, corrected over the swaps, and above every random set's.
    pub verdict: Verdict,
    /// Why it could not run.
    pub reason: Option<String>,
    /// What was measured, if it ran.
    pub shifts: Option<Shifts>,
}

/// The figures of a [`SwapResult`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shifts {
    /// The disagreeing pairs that were swapped, each both ways.
    pub pairs: usize,
    /// How far apart their answers are, which is the most that a swap could close.
    pub gap: f64,
    /// By the features.
    pub features: Mean,
    /// By each set of random features.
    pub random: Vec<f64>,
    /// By the dictionary's whole target.
    pub target: Mean,
    /// By the whole state.
    pub state: Mean,
}

impl Reader<'_> {
    /// `judge` are the held-out pairs.
    pub(super) fn swaps(
        &self,
        judge: &Pairs,
        followed: &[&FeatureResult],
        per_question: usize,
    ) -> Result<Vec<SwapResult>, Error> {
        let mut groups: BTreeMap<Place, Vec<&FeatureResult>> = BTreeMap::new();
        followed
            .iter()
            .for_each(|result| groups.entry((result.reading, result.layer)).or_default().push(result));
        let mut by_question: BTreeMap<usize, Vec<[usize; 2]>> = BTreeMap::new();
        for pair in judge.pairs.iter().filter(|pair| pair.different) {
            by_question.entry(pair.question).or_default().push(pair.passages);
        }
        for pairs in by_question.values_mut() {
            pairs.sort_by_cached_key(|pair| {
                sha256(format!("{} {pair:?}", self.study.settings.seed).as_bytes())
            });
            pairs.truncate(per_question);
        }
        let (questions, settings) =
            (by_question.into_values().collect::<Vec<_>>(), self.study.settings.comparison);
        let swap = |(&(reading, layer), results): (&Place, &Vec<&FeatureResult>)| {
            let features: Vec<u32> = results.iter().map(|result| result.candidate.feature).collect();
            let found = match () {
                () if per_question == 0 => Err("it is switched off"),
                () if !self.readings.contains(&Reading::Forced) => Err("it needs the forced reading"),
                () => self.shifts(
                    (reading, layer),
                    &features,
                    &self.random_sets(results, &features),
                    &questions,
                )?,
            };
            let verdict = match &found {
                Err(_) => Verdict::CouldNotRun,
                Ok(Shifts { features, random, .. })
                    if features.p * groups.len() as f64 <= settings.alpha
                        && random.iter().all(|&other| other < features.value) =>
                {
                    Verdict::Passed
                }
                Ok(shifts) if shifts.features.ci[1] < settings.smallest_effect * shifts.gap => {
                    Verdict::Failed
                }
                Ok(_) => Verdict::Underpowered,
            };
            Ok(SwapResult {
                reading,
                layer,
                features,
                verdict,
                reason: found.as_ref().err().map(|why| why.to_string()),
                shifts: found.ok(),
            })
        };
        groups.iter().map(swap).collect()
    }

    /// For each feature, others that fire about as often; where those run out, any.
    fn random_sets(&self, results: &[&FeatureResult], features: &[u32]) -> Vec<Vec<u32>> {
        let mut sets = vec![Vec::new(); RANDOM_SETS];
        for result in results {
            let all = self.card(result.layer).map_or(0, |card| card.features);
            let others = result
                .candidate
                .peers
                .iter()
                .copied()
                .chain(0..all as u32)
                .filter(|other| !features.contains(other));
            let mut others = others.cycle();
            for set in &mut sets {
                let unused = others.by_ref().take(2 * all).find(|other| !set.contains(other));
                set.push(unused.unwrap_or(result.candidate.feature));
            }
        }
        sets
    }

    fn shifts(
        &self,
        (reading, layer): Place,
        features: &[u32],
        random: &[Vec<u32>],
        questions: &[Vec<[usize; 2]>],
    ) -> Result<Result<Shifts, &'static str>, Error> {
        let (prompts, passages) = (&self.study.prompts, self.study.corpus.passages());
        let (mut by_question, pairs) = (Vec::new(), questions.iter().map(Vec::len).sum());
        for (done, question) in questions.iter().enumerate() {
            self.progress.borrow_mut()(
                &format!("Swapping the {reading} features of block {layer}"),
                done,
                questions.len(),
            );
            let mut means = vec![0.0; Swap::VARIANTS];
            for pair in question {
                let both = pair.map(|at| &passages[at]);
                let swap = Swap {
                    inputs: both.map(|passage| prompts.input(Reading::Forced, passage)),
                    passages: (reading == Reading::Plain)
                        .then(|| both.map(|passage| prompts.place_in_forced(passage))),
                    layer,
                    features,
                    random,
                };
                let Some(answers) = self.swapped(&swap, *pair)? else {
                    return Ok(Err("this source of features cannot intervene"));
                };
                let [a, b] = answers.map(|answers| answers.log_odds(prompts.yes.len()));
                steps::expect("swapped answers", a.len().min(b.len()), means.len())?;
                let toward = (b[0] - a[0]).signum();
                means[0] += (b[0] - a[0]).abs() / question.len() as f64;
                for at in 1..means.len() {
                    means[at] += toward * ((a[at] - a[0]) - (b[at] - b[0])) / 2.0 / question.len() as f64;
                }
            }
            by_question.push(means);
        }
        let mean = |at: usize| {
            Mean::of(
                &by_question.iter().map(|means| means[at]).collect::<Vec<_>>(),
                self.study.settings.comparison.confidence,
            )
        };
        Ok(match &(0..Swap::VARIANTS).filter_map(mean).collect::<Vec<_>>()[..] {
            [gap, features, target, state, random @ ..] => Ok(Shifts {
                pairs,
                gap: gap.value,
                features: *features,
                random: random.iter().map(|set| set.value).collect(),
                target: *target,
                state: *state,
            }),
            _ => Err("it needs pairs that disagree on two held-out questions or more"),
        })
    }

    fn swapped(&self, swap: &Swap<'_>, pair: [usize; 2]) -> Result<Option<[SwappedAnswers; 2]>, Error> {
        let card = self.card(swap.layer);
        let key = steps::key("swaps", self.model, &(card.map(|card| &card.fingerprint), swap))?;
        if let Some(known) = steps::recall(self.cache, &key) {
            return Ok(Some(known));
        }
        let answers = self
            .source
            .swap(swap)
            .map_err(|error| self.study.blame(error, |input| pair.get(input).copied()))?;
        answers.iter().try_for_each(|answers| steps::keep(self.cache, &key, answers))?;
        Ok(answers)
    }
}

impl SwappedAnswers {
    /// In the order of the fields. The first so many answers spell yes.
    fn log_odds(&self, yes: usize) -> Vec<f64> {
        let of = |scores: &Vec<f32>| {
            let total = |spellings: &[f32]| {
                spellings.iter().map(|&score| f64::from(score).exp()).sum::<f64>().max(f64::MIN_POSITIVE).ln()
            };
            scores.split_at_checked(yes).map(|(yes, no)| total(yes) - total(no))
        };
        [&self.clean, &self.features, &self.target, &self.state]
            .into_iter()
            .chain(&self.random)
            .filter_map(of)
            .collect()
    }
}
