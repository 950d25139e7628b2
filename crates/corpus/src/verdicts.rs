//! Pairs that come from judges and not from stances.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use crate::table::written::{FAILED, SOURCE_COLUMN, VERSION_COLUMN, check_version};
use crate::table::{Column, Table};
use crate::{Choice, Corpus, Encoding, Error, Place, label};

/// What a judge said of two passages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// They take the same side.
    Same,
    /// They take different sides.
    Different,
    /// The judge could not tell.
    Unclear,
    /// The judge was asked, and gave no verdict. This is no vote, but the judge still counts as one of the panel.
    Failed,
}

impl Choice for Verdict {
    const ALL: &'static [Self] = &[Self::Same, Self::Different, Self::Unclear];
    const LISTED: &'static str = "same, different or unclear (相同, 不同, 不明)";

    // Yes and no are left out, since they may answer the passages' question and not ours.
    fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::Same => &["same", "相同", "同", "一致"],
            Self::Different => &["different", "不同", "异", "異", "相反", "不一致"],
            Self::Unclear => {
                &["unclear", "不明", "不清楚", "不明确", "不明確", "不确定", "不確定", "无法判断", "無法判斷"]
            }
            Self::Failed => &[FAILED, "失败"],
        }
    }
}

/// One judge's verdict on one pair.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judgment {
    /// The two passages' ids, in either order.
    pub passages: [String; 2],
    /// Who judged.
    pub judge: String,
    /// What they said.
    pub verdict: Verdict,
}

/// A pair on which more than half of its judges agree.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ruling {
    pub passages: [usize; 2],
    pub different: bool,
    pub unanimous: bool,
}

impl Corpus {
    /// Takes pairs from these judgments: those that more than half of their judges call `same`, or
    /// `different`. An `unclear` or a failure counts as a judge who did not agree.
    pub fn with_judgments(self, judgments: Vec<Judgment>) -> Result<Self, Error> {
        self.rule(
            judgments
                .into_iter()
                .enumerate()
                .map(|(index, judgment)| (Place::Item(index), judgment))
                .collect(),
        )
    }

    /// Like [`with_judgments`](Self::with_judgments), from a table with the columns `a`, `b`,
    /// `judge` and `verdict`.
    pub fn with_verdicts_from(mut self, file: &Path, encoding: Encoding) -> Result<Self, Error> {
        let [a, b, judge, verdict] = ["a", "b", "judge", "verdict"].map(Column::required);
        let table = Table::read(file, encoding, [a, b, judge, verdict, VERSION_COLUMN, SOURCE_COLUMN])?;
        let judgments = table.rows.into_iter().map(|(at, [a, b, judge, value, version, source])| {
            check_version(&at, version)?;
            self.note_source("verdicts", source);
            let [a, b, judge, value] = [a, b, judge, value].map(Option::unwrap_or_default);
            let verdict = match Verdict::parse(&value) {
                Some(verdict) => verdict,
                None if label::key(&value) == FAILED => Verdict::Failed,
                None => return Err(Error::UnknownVerdict { at, value }),
            };
            Ok((at, Judgment { passages: [a, b], judge, verdict }))
        });
        let judgments = judgments.collect::<Result<_, _>>()?;
        self.rule(judgments)
    }

    fn rule(mut self, judgments: Vec<(Place, Judgment)>) -> Result<Self, Error> {
        let index = self.index_by_id();
        let mut verdicts: BTreeMap<[usize; 2], Vec<Verdict>> = BTreeMap::new();
        let mut seen = HashMap::new();
        for (at, Judgment { passages: [a, b], judge, verdict }) in judgments {
            let find = |id: &str| {
                index
                    .get(id)
                    .copied()
                    .ok_or_else(|| Error::UnknownPassage { at: at.clone(), id: id.to_owned() })
            };
            let mut pair = [find(&a)?, find(&b)?];
            pair.sort_unstable();
            if pair[0] == pair[1] || self.passages[pair[0]].question != self.passages[pair[1]].question {
                return Err(Error::NotAPair { at, a, b });
            }
            if let Some(first) = seen.insert((pair, label::key(&judge)), at.clone()) {
                return Err(Error::RepeatedVerdict { at, judge, first });
            }
            verdicts.entry(pair).or_default().push(verdict);
        }
        let rulings = verdicts.into_iter().filter_map(|(passages, verdicts)| {
            let votes = |wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count();
            let (same, different) = (votes(Verdict::Same), votes(Verdict::Different));
            let most = same.max(different);
            (2 * most > verdicts.len()).then_some(Ruling {
                passages,
                different: different > same,
                unanimous: most == verdicts.len(),
            })
        });
        self.rulings = Some(rulings.collect());
        Ok(self)
    }
}
