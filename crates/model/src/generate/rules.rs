//! Changes to the logits that depend on the tokens so far, in Transformers' order.

use std::collections::{BTreeMap, BTreeSet};

use dissensus_tensor::indices;
use serde::Deserialize;
use tch::Tensor;

use super::cutoffs::Cutoffs;
use super::pass::Sequence;
use crate::Error;

/// The keys of `generation_config.json` that [`Sampling`](super::Sampling) has no field for. The default changes nothing.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Rules {
    sequence_bias: Vec<(Vec<u32>, f32)>,
    no_repeat_ngram_size: usize,
    bad_words_ids: Vec<Vec<u32>>,
    min_length: usize,
    min_new_tokens: Option<usize>,
    forced_bos_token_id: Option<u32>,
    forced_eos_token_id: Ids,
    suppress_tokens: Vec<u32>,
    begin_suppress_tokens: Vec<u32>,
    eos_token_id: Ids,
    #[serde(flatten)]
    pub cutoffs: Cutoffs,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(untagged)]
enum Ids {
    #[default]
    None,
    One(u32),
    Many(Vec<u32>),
}

impl Ids {
    fn as_slice(&self) -> &[u32] {
        match self {
            Self::None => &[],
            Self::One(id) => std::slice::from_ref(id),
            Self::Many(ids) => ids,
        }
    }
}

impl Rules {
    /// `logits` has a row for each sequence, and is left as it is, since a step may have read it.
    pub(super) fn apply(
        &self,
        logits: &Tensor,
        penalty: f64,
        sequences: &[Sequence],
    ) -> Result<Tensor, Error> {
        let (mut flat, width) = (logits.f_reshape([-1])?, logits.size2()?.1 as usize);
        // For each row's tokens that the model has, their places in `flat` and their values.
        let places =
            |of: &dyn Fn(&Sequence) -> BTreeMap<u32, f32>| -> Result<Option<(Tensor, Tensor)>, Error> {
                let of_row = |(row, sequence)| {
                    of(sequence)
                        .into_iter()
                        .filter(move |&(id, _)| (id as usize) < width)
                        .map(move |(id, value)| (row * width + id as usize, value))
                };
                let (places, values): (Vec<usize>, Vec<f32>) =
                    sequences.iter().enumerate().flat_map(of_row).unzip();
                if places.is_empty() {
                    return Ok(None);
                }
                Ok(Some((
                    indices(places, logits.device())?,
                    Tensor::f_from_slice(&values)?.f_to_device(logits.device())?,
                )))
            };
        if let Some((at, biases)) = places(&|sequence| self.biases(&sequence.ids))? {
            flat = flat.f_index_add(0, &at, &biases)?;
        }
        let seen = |sequence: &Sequence| {
            sequence.ids.iter().take_while(|_| penalty != 1.0).map(|&id| (id, penalty as f32)).collect()
        };
        if let Some((at, penalties)) = places(&seen)? {
            let scores = flat.f_index_select(0, &at)?;
            flat = flat.f_index_copy(
                0,
                &at,
                &scores.f_mul(&penalties)?.f_where_self(&scores.f_lt(0.0)?, &scores.f_div(&penalties)?)?,
            )?;
        }
        if let Some((at, scores)) = places(&|sequence| self.overrides(sequence, width))? {
            flat = flat.f_index_copy(0, &at, &scores)?;
        }
        Ok(flat.f_view(&logits.size()[..])?)
    }

    fn biases(&self, ids: &[u32]) -> BTreeMap<u32, f32> {
        let mut biases = BTreeMap::new();
        for (id, bias) in
            self.sequence_bias.iter().filter_map(|(words, bias)| Some((would_complete(ids, words)?, bias)))
        {
            *biases.entry(id).or_insert(0.0) += bias;
        }
        biases
    }

    /// The tokens that are ruled out or forced, with the logits that they get.
    fn overrides(
        &self,
        Sequence { ids, prompt_length, limit, .. }: &Sequence,
        width: usize,
    ) -> BTreeMap<u32, f32> {
        let (stops, new) = (self.eos_token_id.as_slice(), ids.len() - prompt_length);
        let is_too_short = self.min_new_tokens.map_or(ids.len() < self.min_length, |least| new < least);
        let mut banned: BTreeSet<u32> = stops.iter().copied().filter(|_| is_too_short).collect();
        if self.no_repeat_ngram_size > 0 {
            banned.extend(
                ids.windows(self.no_repeat_ngram_size).filter_map(|ngram| would_complete(ids, ngram)),
            );
        }
        let bad =
            self.bad_words_ids.iter().filter(|words| !matches!(words[..], [only] if stops.contains(&only)));
        banned.extend(bad.filter_map(|words| would_complete(ids, words)));

        let first = self.forced_bos_token_id.as_slice();
        let forced = match self.forced_eos_token_id.as_slice() {
            last if ids.len() + 1 == *limit && !last.is_empty() => last,
            _ if ids.len() == 1 => first,
            _ => &[],
        };
        if !forced.is_empty() {
            banned = (0..width as u32).collect();
        }
        let mut scores: BTreeMap<u32, f32> = banned.into_iter().map(|id| (id, f32::NEG_INFINITY)).collect();
        scores.extend(forced.iter().map(|&id| (id, 0.0)));
        let is_beginning = new == usize::from(*prompt_length == 1 && !first.is_empty());
        let suppressed =
            self.suppress_tokens.iter().chain(self.begin_suppress_tokens.iter().filter(|_| is_beginning));
        scores.extend(suppressed.map(|&id| (id, f32::NEG_INFINITY)));
        scores
    }
}

/// The last of `words`, if `ids` end with the others.
fn would_complete(ids: &[u32], words: &[u32]) -> Option<u32> {
    words.split_last().filter(|(_, before)| ids.ends_with(before)).map(|(&last, _)| last)
}
