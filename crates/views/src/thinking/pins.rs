//! Words' strengths along a whole trace, block by block.
//!
//! A word's probability would show nothing in most blocks, where a few rare tokens take it all at every position. So a
//! word is measured against its own usual logit in that block, which also needs no pass over the vocabulary.

use std::collections::{BTreeMap, HashSet};

use dissensus_model::{Part, Site};
use dissensus_pipeline::{spellings, tokens_for_word};
use dissensus_report::{Trace, TraceWord};
use dissensus_tensor::tch::Tensor;
use dissensus_tensor::{linear, to_vec};

use super::{Thinker, spread, word};
use crate::Error;

/// A saved page has no model, so it carries the words that a reader is likely to pin, up to so many words and values.
const USUAL_WORDS: usize = 150;
const USUAL_VALUES: usize = 1_000_000;
const TOKENS_IN_COMMON: usize = 2_048;
/// For normal values, the standard deviation is this many median distances from the median.
const DEVIATIONS_IN_A_MEDIAN: f64 = 1.4826;

/// A word as it is pinned: all its spellings count as one.
fn key(word: &str) -> String {
    word.trim().to_lowercase()
}

impl Thinker {
    /// Every single token that spells a word, in any usual case. A word that has none is refused.
    pub fn spell(&self, word: &str) -> Result<Vec<u32>, Error> {
        match spellings(self.model.tokenizer()?, &[word.to_owned()])? {
            none if none.is_empty() => Ok(tokens_for_word(&self.model, word.trim())?),
            found => Ok(found),
        }
    }

    /// Adds to a trace the strength of each of these words at every token and at the blocks of its strip.
    pub fn pin(&self, trace: &mut Trace, words: &[String]) -> Result<(), Error> {
        let mut known: HashSet<String> = trace.words.iter().map(|own| own.word.clone()).collect();
        let new = words.iter().filter(|word| known.insert(key(word)));
        let mut new: Vec<TraceWord> = new
            .map(|word| Ok(TraceWord { word: key(word), ids: self.spell(word)?, strengths: Vec::new() }))
            .collect::<Result<_, Error>>()?;
        if new.is_empty() {
            return Ok(());
        }
        let (reader, vocabulary) = (self.views.reader(&self.model)?, self.model.config().vocabulary() as u32);
        let direction = |ids: &[u32]| Ok(self.model.logit_directions(ids)?.f_mean_dim(0, false, None)?);
        let directions = new.iter().map(|own| direction(&own.ids)).collect::<Result<Vec<_>, Error>>()?;
        // What raises every logit alike favours no word.
        let common =
            direction(&spread(&Vec::from_iter(0..vocabulary), TOKENS_IN_COMMON).collect::<Vec<_>>())?;
        let directions = Tensor::f_stack(&directions, 0)?.f_sub(&common)?;
        for &block in &self.blank.sources.strip_blocks {
            let states = reader.transported(block, &self.states(trace, Site::output_of(block))?)?;
            let lengths = states.f_norm_scalaropt_dim(2.0, [1], true)?.f_clamp_min(1e-20)?;
            let logits = linear(&directions, &states.f_div(&lengths)?, None)?;
            let apart = logits.f_sub(&logits.f_median_dim(1, true)?.0)?;
            let deviations = apart.f_abs()?.f_median_dim(1, true)?.0.f_mul_scalar(DEVIATIONS_IN_A_MEDIAN)?;
            for (own, strengths) in
                new.iter_mut().zip(to_vec(&apart.f_div(&deviations)?)?.chunks(trace.tokens.len()))
            {
                own.strengths
                    .push(strengths.iter().map(|strength| (10.0 * strength).round() as u8).collect());
            }
        }
        trace.words.extend(new);
        Ok(())
    }

    /// The words that a reader is likeliest to pin: those of the answer, and then those that the lens shows most strongly.
    pub fn usual_words(&self, trace: &Trace) -> Vec<String> {
        let mut weights = BTreeMap::<String, f32>::new();
        let reply = trace.tokens.iter().filter(|token| token.part != word(Part::Prompt));
        for token in reply {
            let written = if token.part == word(Part::Answer) { trace.tokens.len() as f32 } else { 1.0 };
            for (word, weight) in token.words.iter().flatten().cloned().chain([(token.text.clone(), written)])
            {
                *weights.entry(key(&word)).or_default() += weight;
            }
        }
        let mut words: Vec<(String, f32)> = weights.into_iter().collect();
        words.retain(|(word, _)| word.chars().any(char::is_alphanumeric));
        words.sort_by(|a, b| b.1.total_cmp(&a.1));
        let most =
            USUAL_WORDS.min(USUAL_VALUES / (trace.tokens.len() * trace.sources.strip_blocks.len()).max(1));
        words.into_iter().map(|(word, _)| word).filter(|word| self.spell(word).is_ok()).take(most).collect()
    }
}
