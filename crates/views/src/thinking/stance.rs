//! The reply on a study's axis, as it is written.
//!
//! An axis means something only in the reading that it was fitted in. So no token's own state is projected: after each
//! sentence, the latest of the reply is read as a passage, just as `score` would read it.

use dissensus_model::{Model, Part};
use dissensus_pipeline::ModelSource;
use dissensus_report::{AxisSource, Trace, TraceToken};
use dissensus_study::SavedAxis;

use super::{Thinker, word};
use crate::Error;

/// The fewest characters between two placings, and the most that one reads unless its last sentence is longer.
const CHARACTERS: [usize; 2] = [20, 400];

pub(super) fn source(axis: &SavedAxis, question: Option<String>, model: &Model) -> Result<AxisSource, Error> {
    axis.check(&ModelSource::new(model)?)?;
    Ok(AxisSource {
        run: axis.run.clone(),
        reading: axis.reading.to_string(),
        block: axis.layer,
        toward: axis.toward.clone(),
        verdict: axis.verdict.to_string(),
        question,
    })
}

impl Thinker {
    /// Places the last token of `trace`, if it ends a sentence or the reply.
    pub(super) fn add_stance(&self, trace: &mut Trace) -> Result<(), Error> {
        let Some((axis, passage)) =
            self.views.axis.as_ref().zip(latest_passage(&trace.tokens, trace.end.is_some()))
        else {
            return Ok(());
        };
        let question = self.views.question.as_ref().unwrap_or(&trace.prompt);
        let placed = axis.place(question, &passage, &ModelSource::new(&self.model)?)?;
        trace.stance_centre = Some(placed.centre.to_string());
        trace.tokens.last_mut().into_iter().for_each(|last| last.stance = Some(placed.position));
        Ok(())
    }
}

/// The latest whole sentences of the thinking or of the answer, if one has just ended.
fn latest_passage(tokens: &[TraceToken], has_ended: bool) -> Option<String> {
    let last = tokens.last().filter(|last| [Part::Thinking, Part::Answer].map(word).contains(&last.part))?;
    let part = tokens.chunk_by(|a, b| a.part == b.part).next_back()?;
    let text_of = |tokens: &[TraceToken]| tokens.iter().map(|token| token.text.as_str()).collect::<String>();
    let mut sentences = part.split_inclusive(|token| token.stance.is_some()).rev().map(text_of);
    let mut passage = sentences.next()?;
    let ends = last
        .text
        .trim_end_matches([' ', '"', '”', '*', ')'])
        .ends_with(['.', '!', '?', '\n', '。', '！', '？']);
    if passage.trim().chars().count() < if has_ended { 1 } else { CHARACTERS[0] } || !(ends || has_ended) {
        return None;
    }
    for earlier in sentences {
        if earlier.chars().count() + passage.chars().count() > CHARACTERS[1] {
            break;
        }
        passage.insert_str(0, &earlier);
    }
    Some(passage.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passage_is_the_latest_whole_sentences_of_one_part() {
        let token = |part: &str, text: &str, stance| TraceToken {
            part: part.into(),
            text: text.into(),
            stance,
            ..Default::default()
        };
        let long = "x".repeat(390);
        let mut tokens = vec![
            token("thinking", "Let me weigh the matter.", Some(0.0)),
            token("answer", &long, Some(0.0)),
            token("answer", " Taxes are needed.", Some(1.0)),
            token("answer", " They pay for all our roads", None),
        ];
        assert_eq!(latest_passage(&tokens, false), None);
        assert_eq!(latest_passage(&tokens, true).unwrap(), "Taxes are needed. They pay for all our roads");
        tokens.push(token("answer", ".\"", None));
        assert_eq!(
            latest_passage(&tokens, false).unwrap(),
            "Taxes are needed. They pay for all our roads.\""
        );
        assert_eq!(latest_passage(&[token("prompt", "Is this a long enough question?", None)], true), None);
    }
}
