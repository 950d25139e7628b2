//! Pairs that come from judges and not from stances.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use crate::table::written::{FAILED, SOURCE_COLUMN, VERSION_COLUMN, check_version};
use crate::table::{Column, Table};
use crate::ties::Finder;
use crate::{Choice, Corpus, Encoding, Error, Passage, Place, label};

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

struct Row {
    at: Place,
    judgment: Judgment,
    hashes: [Option<String>; 2],
    /// Whether `judge` wrote it.
    is_ours: bool,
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
        let row = |(index, judgment)| Row {
            at: Place::Item(index),
            judgment,
            hashes: [None, None],
            is_ours: false,
        };
        self.rule(judgments.into_iter().enumerate().map(row).collect())
    }

    /// Like [`with_judgments`](Self::with_judgments), from a table with the columns `a`, `b`, `judge` and
    /// `verdict`. Where `a_hash` and `b_hash` give the passages' [hashes](Passage::hash), those decide which are meant.
    pub fn with_verdicts_from(mut self, file: &Path, encoding: Encoding) -> Result<Self, Error> {
        let [a, b, judge, verdict] = ["a", "b", "judge", "verdict"].map(Column::required);
        let [a_hash, b_hash] = ["a_hash", "b_hash"].map(|name| Column { name, required: false });
        let table = Table::read(
            file,
            encoding,
            [a, b, judge, verdict, VERSION_COLUMN, SOURCE_COLUMN, a_hash, b_hash],
        )?;
        let rows = table.rows.into_iter().map(|(at, [a, b, judge, value, version, source, hashes @ ..])| {
            let is_ours = version.is_some();
            check_version(&at, version)?;
            self.note_source("verdicts", source);
            let [a, b, judge, value] = [a, b, judge, value].map(Option::unwrap_or_default);
            let verdict = match Verdict::parse(&value) {
                Some(verdict) => verdict,
                None if label::key(&value) == FAILED => Verdict::Failed,
                None => return Err(Error::UnknownVerdict { at, value }),
            };
            Ok(Row { at, judgment: Judgment { passages: [a, b], judge, verdict }, hashes, is_ours })
        });
        let rows = rows.collect::<Result<_, _>>()?;
        self.rule(rows)
    }

    /// The passages that could be in a pair and are in no verdict, as when they were added after the judging.
    pub fn unjudged(&self) -> Vec<&Passage> {
        let (repeats, questions) = (self.repeats(), self.questions());
        let lacking = questions.iter().filter(|_| self.is_judged()).flat_map(|(_, members)| {
            let has_rival =
                |at: usize| members.iter().any(|&other| other != at && self.by_rivals([at, other]));
            let unjudged =
                members.iter().filter(|&&at| !repeats[at] && !self.judged.contains(&self.passages[at].id));
            unjudged.filter(move |&&at| has_rival(at))
        });
        lacking.map(|&at| &self.passages[at]).collect()
    }

    fn rule(mut self, rows: Vec<Row>) -> Result<Self, Error> {
        let mut verdicts: BTreeMap<[usize; 2], Vec<Verdict>> = BTreeMap::new();
        let (mut finder, mut seen) = (Finder::of(&self), HashMap::new());
        let copies: HashSet<&String> = self.repeated_rows.iter().map(|(id, _)| id).collect();
        for Row { at, judgment: Judgment { passages: [a, b], judge, verdict }, hashes, is_ours } in rows {
            let is_untied = self.has_numbered_ids && hashes.contains(&None);
            if is_untied && (copies.contains(&a) || copies.contains(&b)) {
                continue;
            }
            let [a_hash, b_hash] = hashes;
            let mut pair = [finder.find(&at, &a, a_hash)?, finder.find(&at, &b, b_hash)?];
            pair.sort_unstable();
            let [first, second] = pair.map(|index| &self.passages[index]);
            let is_pair = pair[0] != pair[1] && first.question == second.question;
            // `judge` never asks about one author's two passages.
            if is_untied && is_ours && (!is_pair || first.author.is_some() && first.author == second.author) {
                return Err(Error::ShiftedRows { at, a, b });
            }
            if !is_pair {
                return Err(Error::NotAPair { at, a, b });
            }
            if let Some(first) = seen.insert((pair, label::key(&judge)), at.clone()) {
                return Err(Error::RepeatedVerdict { at, judge, first });
            }
            verdicts.entry(pair).or_default().push(verdict);
        }
        self.judged = verdicts.keys().flatten().map(|&at| self.passages[at].id.clone()).collect();
        self.untied.extend(finder.follows_row_numbers(&self).then_some("verdicts"));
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
