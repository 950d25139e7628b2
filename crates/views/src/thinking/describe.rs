//! A pair's descriptions of a generation's states.

use std::collections::BTreeSet;

use dissensus_model::{Part, Sampling, Site};
use dissensus_nla::Pair;
use dissensus_report::{Trace, TraceDescription};
use dissensus_store::Observer;
use dissensus_tensor::tch::Tensor;

use super::{Thinker, names, spread, word};
use crate::Error;

/// The fewest positions described at once, so that each has others for its control.
const FEWEST_DESCRIBED: usize = 3;

impl Thinker {
    /// Describes the states at some positions, greedily, if there is a pair. Where they are too few to be one
    /// another's control, some of the reply's are described too. Nothing is kept once `is_wanted` is false.
    pub fn describe(
        &mut self,
        trace: &mut Trace,
        positions: &[usize],
        progress: impl Observer,
        is_wanted: impl Fn() -> bool,
    ) -> Result<(), Error> {
        if self.views.pair.is_none() || positions.is_empty() {
            return Ok(());
        }
        let mut wanted: BTreeSet<usize> = positions.iter().copied().collect();
        if let Some(&last) = wanted.last().filter(|&&last| last >= trace.tokens.len()) {
            return Err(dissensus_model::Error::NoSuchPosition {
                prompt: 0,
                position: last as i64,
                tokens: trace.tokens.len(),
            }
            .into());
        }
        if wanted.len() < FEWEST_DESCRIBED {
            wanted.extend(Self::usual_positions(trace, FEWEST_DESCRIBED));
        }
        let states = self.states(trace, Site::output_of(self.blank.block))?;
        let Some(pair) = self.views.pair.as_mut() else { return Ok(()) };
        self.model.unload();
        let rows = Tensor::f_from_slice(&wanted.iter().map(|&position| position as i64).collect::<Vec<_>>())?;
        let found = pair.describe_while(
            &states.f_index_select(0, &rows)?,
            Sampling::greedy(Pair::LONGEST_DESCRIPTION),
            progress,
            &is_wanted,
        )?;
        let (tokens, tokenizer) = (&mut trace.tokens, self.model.tokenizer()?);
        // With the prompt as it was typed, which a small vocabulary may not spell.
        let transcript: String =
            tokens.iter().map(|token| token.text.as_str()).chain(["\n", &trace.prompt]).collect();
        let is_common =
            |word: &str| tokenizer.single_token(&format!(" {word}")).is_ok_and(|token| token.is_some());
        for (position, found) in wanted.into_iter().zip(found.descriptions).filter(|_| is_wanted()) {
            tokens[position].description.get_or_insert_with(|| TraceDescription {
                pieces: found.text.map(|text| names::mark(&text, &transcript, is_common)).unwrap_or_default(),
                problem: found.problem.map(String::from),
                cosine: found.cosine,
                swapped_cosine: found.swapped_cosine,
            });
        }
        Ok(())
    }

    /// Up to `count` positions: evenly spaced over the reply or, if that is shorter, the last ones but the very first.
    pub fn usual_positions(trace: &Trace, count: usize) -> Vec<usize> {
        let (all, prompt) = (
            trace.tokens.len(),
            trace.tokens.iter().take_while(|token| token.part == word(Part::Prompt)).count(),
        );
        spread(&(prompt.min(all.saturating_sub(count)).max(1)..all).collect::<Vec<_>>(), count).collect()
    }
}
