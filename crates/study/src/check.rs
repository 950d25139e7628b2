//! What a design can and cannot show, before any model runs.

use std::collections::HashSet;

use dissensus_corpus::Corpus;
use dissensus_stats::{AuthorEffects, Design, Matching, Split};
use serde::{Deserialize, Serialize};

use crate::authors::by_author;
use crate::pairs::Pairs;
use crate::{AuthorSummary, Error, Study};

/// A study's design in numbers and in words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DesignSummary {
    /// The passages, after any sampling.
    pub passages: usize,
    /// The questions.
    pub questions: usize,
    /// The named authors.
    pub authors: usize,
    /// The works; a passage without a known author and work counts as one.
    pub works: usize,
    /// The pairs that agree.
    pub same: usize,
    /// The pairs that disagree.
    pub different: usize,
    /// The questions with both kinds of pair.
    pub informative_questions: usize,
    /// The smallest p that the test can give; absent, like the next three, if no test can be made.
    pub smallest_p: Option<f64>,
    /// The smallest effect that one layer, tested alone, shows with the set power; absent if none can be significant.
    pub detectable_effect: Option<f64>,
    /// How style is controlled.
    pub author_effects: Option<AuthorEffects>,
    /// The balance of the two kinds of pair.
    pub matching: Option<Matching>,
    /// What the design cannot show, and what was left out of it, in sentences.
    pub limits: Vec<String>,
    /// Each question's share in the design.
    pub by_question: Vec<QuestionSummary>,
    /// What each named author wrote, in order of first appearance.
    #[serde(default)]
    pub by_author: Vec<AuthorSummary>,
}

/// One question's passages and pairs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuestionSummary {
    /// Its wording.
    pub question: String,
    /// The question in the reader's language.
    #[serde(default)]
    pub gloss: Option<String>,
    /// The passages that answer it.
    pub passages: usize,
    /// Its pairs that agree.
    pub same: usize,
    /// Its pairs that disagree.
    pub different: usize,
    /// Whether it has both kinds.
    pub informative: bool,
    /// Its side of the split.
    pub part: Part,
}

/// A side of the split. The dense gate uses both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// For choosing features.
    Choose,
    /// Held out, for judging them.
    Judge,
}

impl Study {
    /// Describes the design. It needs no model. It is an error if no question has both kinds of pair.
    pub fn check(&self) -> Result<DesignSummary, Error> {
        match self.pairs.design(&self.settings) {
            Ok(design) => self.summarize(&self.pairs, Some(&design)),
            Err(dissensus_stats::Error::Confounded) => self.summarize(&self.pairs, None),
            Err(other) => Err(self.explain(other)),
        }
    }

    pub(crate) fn summarize(&self, pairs: &Pairs, design: Option<&Design>) -> Result<DesignSummary, Error> {
        let (questions, split) = (self.corpus.questions(), self.split()?);
        let mut kinds = vec![[0; 2]; questions.len()];
        pairs.pairs.iter().for_each(|pair| kinds[pair.question][usize::from(pair.different)] += 1);
        let by_question: Vec<QuestionSummary> = (questions.iter().zip(&kinds).enumerate())
            .map(|(index, ((question, passages), &[same, different]))| QuestionSummary {
                question: (*question).to_owned(),
                gloss: self.corpus.gloss(question).map(str::to_owned),
                passages: passages.len(),
                same,
                different,
                informative: same > 0 && different > 0,
                part: if split.choose.binary_search(&index).is_ok() { Part::Choose } else { Part::Judge },
            })
            .collect();
        let mut summary = DesignSummary {
            passages: self.corpus.passages().len(),
            questions: questions.len(),
            authors: self.corpus.author_numbers().into_iter().flatten().collect::<HashSet<_>>().len(),
            works: self.corpus.work_numbers().into_iter().collect::<HashSet<_>>().len(),
            same: kinds.iter().map(|kinds| kinds[0]).sum(),
            different: kinds.iter().map(|kinds| kinds[1]).sum(),
            informative_questions: by_question.iter().filter(|question| question.informative).count(),
            smallest_p: design.map(Design::smallest_p),
            detectable_effect: design.and_then(Design::detectable_effect),
            author_effects: design.map(Design::author_effects),
            matching: design.map(|design| design.matching().clone()),
            limits: Vec::new(),
            by_question,
            by_author: by_author(&self.corpus),
        };
        summary.limits = self.limits(&summary);
        summary.limits.extend(partial_controls(&self.corpus, pairs).chain(left_out(&self.corpus)));
        Ok(summary)
    }

    pub(crate) fn split(&self) -> Result<Split, Error> {
        let numbers = self.corpus.work_numbers();
        let works_of = |(_, passages): (&str, Vec<usize>)| {
            passages.into_iter().map(|passage| numbers[passage]).collect()
        };
        let works: Vec<Vec<usize>> = self.corpus.questions().into_iter().map(works_of).collect();
        let number_of = self.corpus.question_finder();
        let find = |question: &String| {
            number_of(question).ok_or_else(|| Error::Setting {
                name: "split.choose",
                problem: format!("names {question:?}, which no passage answers"),
            })
        };
        let (name, choose) = match (&self.settings.split.choose, self.corpus.fixed_split()) {
            (Some(named), _) => ("split.choose", named.iter().map(find).collect::<Result<_, _>>()?),
            (None, Some(fixed)) => ("corpus.questions", fixed),
            (None, None) => return Ok(Split::draw(&works, self.settings.split.share, self.settings.seed)),
        };
        let refuse = |problem| Error::Setting { name, problem };
        let split = Split::choosing(choose, works.len());
        match split.shared_work(&works).and_then(|first| self.corpus.passages()[first].work.as_ref()) {
            Some(work) => {
                Err(refuse(format!("puts the work {work:?} on both sides; keep its questions together")))
            }
            None => Ok(split),
        }
    }

    fn limits(&self, summary: &DesignSummary) -> Vec<String> {
        let (passages, comparison) = (self.corpus.passages(), &self.settings.comparison);
        let unnamed = passages.iter().filter(|passage| passage.author.is_none()).count();
        let unsided = passages.iter().filter(|passage| passage.stance.is_none()).count();
        let mut limits = Vec::new();
        match summary.smallest_p {
            None => limits.push(format!("No test can be made, as there are {}.", dissensus_stats::Error::Confounded)),
            Some(p) if p > comparison.alpha => limits.push(format!(
                "No effect can be significant: questions with both kinds of pair number {}, and the test needs {}.",
                summary.informative_questions,
                (-comparison.alpha.log2()).ceil(),
            )),
            Some(_) => {}
        }
        if let Some(effect) = summary.detectable_effect.filter(|&effect| effect > comparison.smallest_effect)
        {
            limits.push(format!("An effect under about {effect:.2} may be missed, so finding nothing would not show that nothing is there."));
        }
        if unnamed == passages.len() {
            limits.push("Style is not controlled, because the authors are unknown. Each passage counts as its own work.".into());
        } else if unnamed > 0 {
            limits.push(format!("Style is not controlled for the passages without an author ({unnamed}). Each counts as its own work."));
        }
        if summary.author_effects == Some(AuthorEffects::Author) {
            limits.push("Author pairings are too many for the pairs, so style is controlled for each author and not for each pairing.".into());
        }
        if summary.matching.as_ref().is_some_and(|matching| !matching.balanced) {
            limits.push("Matching could not make the two kinds of pair alike in characters and length. Every pair is kept, and the result rests on the adjustment alone.".into());
        }
        if unsided > 0 && !self.corpus.is_judged() {
            limits.push(format!("Passages without a stance ({unsided}) enter no pair."));
        }
        if summary.by_question.iter().all(|question| question.part == Part::Judge) {
            limits.push(
                "No questions can be set aside for choosing features without putting a work on both sides."
                    .into(),
            );
        }
        limits
    }
}

/// A sentence for each optional control that some pairs lack.
fn partial_controls<'a>(corpus: &'a Corpus, pairs: &'a Pairs) -> impl Iterator<Item = String> + 'a {
    corpus.controls().iter().filter_map(|control| {
        let known: Vec<bool> = corpus.passages().iter().map(|passage| control.is_known(passage)).collect();
        let (all, lacking) = (pairs.pairs.len(), pairs.pairs.iter().filter(|p| p.passages.iter().any(|&at| !known[at])).count());
        (lacking > 0).then(|| {
            format!("In {lacking} of {all} pairs a passage's {control} is unknown. They are kept, with a term of their own, and {control} is not controlled among them.")
        })
    })
}

/// Sentences on what the files hold that a model made, or that was not read, checked or counted.
fn left_out(corpus: &Corpus) -> Vec<String> {
    const FILES_NAMED: usize = 5;
    let made = |(what, source): &(&str, String)| format!("Some or all of the {what} are {source}.");
    let mut limits: Vec<String> = corpus.model_made().iter().map(made).collect();
    if let count @ 1.. = corpus.unchecked_offsets() {
        limits.push(format!("Nothing checks the passages given by offsets alone ({count}). Offsets count the work's characters without empty lines, indents or commentary; add a text or sha256 column."));
    }
    if let count @ 1.. = corpus.works().iter().filter(|work| work.author.is_none()).count() {
        limits.push(format!("Works without an author ({count}) are not in the counts by author."));
    }
    if let unread @ [_, ..] = corpus.unread_files() {
        let (count, named) = (unread.len(), unread[..unread.len().min(FILES_NAMED)].join(", "));
        let more = if count > FILES_NAMED { " and others" } else { "" };
        limits
            .push(format!("Files that are not .txt or .md ({count}) were not read as works: {named}{more}."));
    }
    if let unused @ [_, ..] = corpus.unused_columns() {
        limits.push(format!("These columns were not read: {}.", unused.join(", ")));
    }
    limits
}
