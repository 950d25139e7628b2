//! Words' strengths along a whole trace, block by block.

use std::collections::{BTreeMap, HashSet};

use dissensus_model::{Part, Site};
use dissensus_pipeline::{spellings, tokens_for_word};
use dissensus_report::{Trace, TraceWord};
use dissensus_tensor::indices;
use dissensus_tensor::tch::Tensor;

use super::{Thinker, word};
use crate::Error;

/// A saved page has no model, so it carries the words that a reader is likely to pin, up to so many words and values.
const USUAL_WORDS: usize = 150;
const USUAL_VALUES: usize = 600_000;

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
            .map(|word| Ok(TraceWord { word: key(word), ids: self.spell(word)?, surprisals: Vec::new() }))
            .collect::<Result<_, Error>>()?;
        if new.is_empty() {
            return Ok(());
        }
        let (reader, device) = (self.views.reader(&self.model)?, self.model.placement().device);
        let ids = indices(new.iter().flat_map(|own| &own.ids).map(|&id| id as usize), device)?;
        let counts: Vec<i64> = new.iter().map(|own| own.ids.len() as i64).collect();
        for &block in &self.blank.sources.strip_blocks {
            let mut shares = Vec::new();
            reader.logits(block, &self.states(trace, Site::output_of(block))?, |_, logits| {
                shares.push(logits.f_softmax(-1, None)?.f_index_select(1, &ids)?);
                Ok(())
            })?;
            for (own, spellings) in
                new.iter_mut().zip(Tensor::f_cat(&shares, 0)?.f_split_with_sizes(&counts, 1)?)
            {
                let shares = dissensus_tensor::to_vec(&spellings.f_sum_dim_intlist(1, false, None)?)?;
                own.surprisals
                    .push(shares.into_iter().map(|share| (-10.0 * share.ln()).round() as u8).collect());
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
