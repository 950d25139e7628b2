//! Two passages by different authors on one question.

use std::collections::HashMap;

use crate::{Corpus, Error};

/// The most pairs that a corpus may form. Their number grows as the square of a question's passages.
const MAX_PAIRS: usize = 10_000_000;

/// Two passages on one question, by different or unknown authors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pair {
    /// Indices into [`Corpus::passages`], the lower first.
    pub passages: [usize; 2],
    /// An index into [`Corpus::questions`].
    pub question: usize,
    /// Whether they take different sides.
    pub different: bool,
    /// Whether every judge said so. Always true for pairs that come from stances.
    pub unanimous: bool,
}

impl Corpus {
    /// Every usable pair, question by question. Over ten million are refused.
    pub fn pairs(&self) -> Result<Vec<Pair>, Error> {
        let questions = self.questions();
        let mut pairs = Vec::new();
        let mut add = |passages, question, different, unanimous| {
            push(&mut pairs, Pair { passages, question, different, unanimous })
        };
        if let Some(rulings) = &self.rulings {
            let index: HashMap<&str, usize> = questions.iter().enumerate().map(|(at, q)| (q.0, at)).collect();
            for ruling in rulings.iter().filter(|ruling| self.by_rivals(ruling.passages)) {
                let question = index[self.passages[ruling.passages[0]].question.as_str()];
                add(ruling.passages, question, ruling.different, ruling.unanimous)?;
            }
        } else {
            for (question, (_, members)) in questions.iter().enumerate() {
                let sided = members.iter().copied().filter(|&at| self.passages[at].stance.is_some());
                self.for_each_rivalry(&sided.collect::<Vec<_>>(), |[a, b]| {
                    add([a, b], question, self.passages[a].stance != self.passages[b].stance, true)
                })?;
            }
        }
        pairs.sort_by_key(|pair| (pair.question, pair.passages));
        Ok(pairs)
    }

    /// Every two passages by different or unknown authors on one question, whatever their stances or
    /// verdicts: the pairs to put before judges.
    pub fn pairs_to_judge(&self) -> Result<Vec<[usize; 2]>, Error> {
        let mut pairs = Vec::new();
        for (_, members) in self.questions() {
            self.for_each_rivalry(&members, |pair| push(&mut pairs, pair))?;
        }
        Ok(pairs)
    }

    /// A number for each passage's work. A passage with no author or no work is a work of its own.
    /// Two authors' works are distinct even under one title.
    pub fn work_numbers(&self) -> Vec<usize> {
        let mut first = HashMap::new();
        let numbered =
            self.passages.iter().enumerate().map(|(index, passage)| match (&passage.author, &passage.work) {
                (Some(author), Some(work)) => *first.entry((author, work)).or_insert(index),
                _ => index,
            });
        numbered.collect()
    }

    /// A number for each passage's author, where it has one.
    pub fn author_numbers(&self) -> Vec<Option<usize>> {
        let mut first = HashMap::new();
        let passages = self.passages.iter().enumerate();
        passages
            .map(|(index, passage)| Some(*first.entry(passage.author.as_ref()?).or_insert(index)))
            .collect()
    }

    fn by_rivals(&self, passages: [usize; 2]) -> bool {
        let [a, b] = passages.map(|index| &self.passages[index].author);
        a.is_none() || a != b
    }

    /// Visits every two of `members` that are by rivals, in order.
    fn for_each_rivalry(
        &self,
        members: &[usize],
        mut visit: impl FnMut([usize; 2]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // A run by one author is passed over whole, so the time follows the pairs that are found.
        let runs: Vec<&[usize]> = members.chunk_by(|&a, &b| !self.by_rivals([a, b])).collect();
        for (done, run) in runs.iter().enumerate() {
            for &a in *run {
                let rivals = runs[done + 1..].iter().filter(|later| self.by_rivals([a, later[0]]));
                rivals.copied().flatten().try_for_each(|&b| visit([a, b]))?;
            }
        }
        Ok(())
    }
}

fn push<T>(pairs: &mut Vec<T>, pair: T) -> Result<(), Error> {
    if pairs.len() == MAX_PAIRS {
        return Err(Error::TooManyPairs { limit: MAX_PAIRS });
    }
    pairs.push(pair);
    Ok(())
}
