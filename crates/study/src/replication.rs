//! The same study on another model or dictionary, whose features are matched by their values over the same passages.

use std::collections::BTreeMap;

use dissensus_stats::{Design, Estimate, SparseColumns, Verdict};
use serde::{Deserialize, Serialize};

use crate::{
    DictionarySettings, Error, FeatureTable, Findings, LensSettings, Reading, Results, Settings, Study,
};

/// What a replication changes. The corpus, the split and the statistics stay the study's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replication {
    /// What to call it.
    pub name: String,
    /// A Hub id or a folder; the study's own if absent.
    pub model: Option<String>,
    /// That model's branch, tag or commit.
    pub revision: Option<String>,
    /// The study's readings if absent.
    pub readings: Option<Vec<Reading>>,
    /// The blocks to compare. If absent, the study's for its own model, and all for another.
    pub layers: Option<Vec<usize>>,
    /// Whether to read each passage without the rest of its work; as the study does if absent.
    pub passages_alone: Option<bool>,
    /// Its own dictionaries. Without them it ends at the dense gate.
    pub dictionary: Option<DictionarySettings>,
    /// Its own lens.
    pub lens: Option<LensSettings>,
}

/// A replication that has run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replica {
    /// What it is called.
    pub name: String,
    /// All that it found.
    pub results: Results,
}

/// The feature of a replication that is most like one of the study's, and whether it too follows stance.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counterpart {
    /// Passed if on the held-out questions it has a stance index, and is more like the feature than most others are.
    pub verdict: Verdict,
    /// Its block and number; absent if the replication searched none in this reading that could be compared.
    pub feature: Option<(usize, u32)>,
    /// The two features' correlation within questions: on those to choose on, and on those held out.
    pub correlations: Option<[f64; 2]>,
    /// The share of its block's other features that are less like the study's on the held-out questions.
    pub beats_others: Option<f64>,
    /// Its held-out stance index, uncorrected.
    pub held_out: Option<Estimate>,
}

impl Settings {
    /// The settings of one replication, as a study of its own.
    pub fn replication(&self, index: usize) -> Option<Self> {
        let (other, study) = (self.replications.get(index)?.clone(), self.clone());
        let same_model = other.model.as_ref().is_none_or(|model| *model == study.model);
        Some(Self {
            title: format!("{}: {}", study.title, other.name),
            model: other.model.unwrap_or(study.model),
            revision: other.revision.or(study.revision.filter(|_| same_model)),
            readings: other.readings.unwrap_or(study.readings),
            layers: other.layers.or(study.layers.filter(|_| same_model)),
            passages_alone: other.passages_alone.unwrap_or(study.passages_alone),
            dictionary: other.dictionary,
            lens: other.lens,
            replications: Vec::new(),
            ..study
        })
    }
}

impl Study {
    /// Sets `other`, the findings of a study on the same passages, beside this study's, and finds a
    /// counterpart there for each feature that is followed here.
    pub fn add_replication(
        &self,
        findings: &mut Findings,
        name: &str,
        other: &Findings,
    ) -> Result<(), Error> {
        let texts = |findings: &'_ Findings| {
            findings.passages.iter().map(|p| (p.question.clone(), p.text.clone())).collect::<Vec<_>>()
        };
        if texts(findings) != texts(other) || findings.pairs.len() != other.pairs.len() {
            return Err(Error::OtherPassages { name: name.to_owned() });
        }
        let (questions, split) = (self.corpus.questions(), self.split()?);
        let [_, judge] = self.halves(&self.controlled_pairs(other))?;
        let matcher = Matcher {
            parts: [split.choose, split.judge]
                .map(|part| part.into_iter().map(|at| questions[at].1.clone()).collect()),
            design: judge.design(&self.settings).ok(),
            members: judge.members(),
            settings: &self.settings,
        };
        let candidates = findings.results.features.iter_mut().flat_map(|features| &mut features.candidates);
        for result in candidates.filter(|result| result.is_followed()) {
            let tables = other.features.tables.iter().filter(|table| table.reading == result.reading);
            result.counterparts.push(matcher.counterpart(&findings.features.values(result), tables)?);
        }
        // The replication was judged on the same held-out questions.
        if let (Some(ours), Some(theirs)) = (&mut findings.results.features, &other.results.features) {
            ours.held_out_uses = ours.held_out_uses.max(theirs.held_out_uses);
        }
        findings.results.replications.push(Replica { name: name.to_owned(), results: other.results.clone() });
        Ok(())
    }
}

struct Matcher<'a> {
    /// The passages of each question to choose on, and of each held out.
    parts: [Vec<Vec<usize>>; 2],
    design: Option<Design>,
    members: Vec<[usize; 2]>,
    settings: &'a Settings,
}

impl Matcher<'_> {
    /// Another dictionary may mark the opposite side, so the size of a correlation decides and not its sign.
    fn counterpart<'t>(
        &self,
        values: &[f64],
        tables: impl Iterator<Item = &'t FeatureTable>,
    ) -> Result<Counterpart, Error> {
        let candidates = tables.flat_map(|table| {
            correlations(values, &table.passages, &self.parts[0])
                .into_iter()
                .map(move |(feature, r)| (table, feature, r))
        });
        let (Some((table, feature, chosen)), Some(design)) =
            (candidates.max_by(|a, b| a.2.abs().total_cmp(&b.2.abs())), &self.design)
        else {
            return Ok(Counterpart::default());
        };
        let mut others = correlations(values, &table.passages, &self.parts[1]);
        let held = others.remove(&feature).unwrap_or(0.0);
        let beaten = others.values().filter(|other| other.abs() < held * chosen.signum()).count();
        let beats_others = beaten as f64 / others.len().max(1) as f64;
        let estimate = design.compare(table.passages.gaps(&[feature], &self.members).view())?[0];
        let needed = self.settings.dictionary.clone().unwrap_or_default().screen.beat_share;
        Ok(Counterpart {
            verdict: match self.settings.comparison.verdict(&estimate) {
                Verdict::Passed if beats_others < needed => Verdict::Underpowered,
                verdict => verdict,
            },
            feature: Some((table.layer, feature)),
            correlations: Some([chosen, held]),
            beats_others: Some(beats_others),
            held_out: Some(estimate),
        })
    }
}

/// The correlation of `values` with each feature that varies within `questions`, at a cost that follows
/// the non-zeros. Within questions, since two features of one subject agree for free.
fn correlations(values: &[f64], table: &SparseColumns, questions: &[Vec<usize>]) -> BTreeMap<u32, f64> {
    let mut centred = vec![None; values.len()];
    for (question, members) in questions.iter().enumerate() {
        let mean = members.iter().map(|&at| values[at]).sum::<f64>() / members.len() as f64;
        members.iter().for_each(|&at| centred[at] = Some((question, values[at] - mean)));
    }
    let spread: f64 = centred.iter().flatten().map(|(_, value)| value * value).sum();
    let of_feature = |feature: u32| {
        let (mut sums, mut squares, mut product) = (BTreeMap::<usize, f64>::new(), 0.0, 0.0);
        for &(passage, theirs) in table.column(feature) {
            if let (Some((question, ours)), theirs) = (centred[passage as usize], f64::from(theirs)) {
                *sums.entry(question).or_default() += theirs;
                (squares, product) = (squares + theirs * theirs, product + theirs * ours);
            }
        }
        let within = squares
            - sums.iter().map(|(&question, sum)| sum * sum / questions[question].len() as f64).sum::<f64>();
        (within > 1e-9 * squares && spread > 0.0).then(|| (feature, product / (within * spread).sqrt()))
    };
    (0..table.width() as u32).filter_map(of_feature).collect()
}

#[cfg(test)]
mod tests {
    use dissensus_stats::SparseRows;

    use super::*;

    #[test]
    fn a_correlation_ignores_what_a_whole_question_shares() {
        let rows = [[11.0, 5.0, 0.0], [13.0, 5.0, 0.0], [1.0, 0.0, 2.0], [3.0, 0.0, 0.0], [9.0, 9.0, 9.0]];
        let table = rows.into_iter().map(|row| (0..).zip(row)).collect::<SparseRows>().to_columns();
        let found = correlations(&[0.0, 1.0, 7.0, 8.0, 3.0], &table, &[vec![0, 1], vec![2, 3]]);
        assert_eq!(found.keys().collect::<Vec<_>>(), [&0, &2]);
        assert!((found[&0] - 1.0).abs() < 1e-12 && (found[&2] + 0.5_f64.sqrt()).abs() < 1e-12);
    }
}
