//! What a design cannot show, and what was left out of it, in sentences.

use dissensus_corpus::Corpus;
use dissensus_stats::AuthorEffects;

use crate::pairs::Pairs;
use crate::{DesignSummary, Part, Study};

impl Study {
    pub(crate) fn limits(&self, summary: &DesignSummary, pairs: &Pairs) -> Vec<String> {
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
        limits.extend(partial_controls(&self.corpus, pairs).chain(left_out(&self.corpus)));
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
