//! The lens's likeliest words at each token.

use dissensus_lens::Reader;
use dissensus_model::{Model, Site};
use dissensus_report::Trace;
use dissensus_tensor::tch::Tensor;

use super::States;
use crate::Error;

const WORDS: usize = 4;
/// Parts of characters are passed over, so more are looked at than are shown.
const LOOKED_AT: i64 = 24;
/// The tokens whose logits are held at once.
const TOKENS_AT_ONCE: i64 = 64;

/// Gives words to the last tokens of `trace`, whose `states` these are. `next` will follow them.
pub(super) fn add(
    model: &Model,
    reader: &Reader<'_>,
    trace: &mut Trace,
    states: &States,
    next: Option<u32>,
) -> Result<(), Error> {
    let blocks = &trace.sources.lens_blocks;
    let carried = blocks.iter().map(|&block| reader.transported(block, &states[&Site::output_of(block)]));
    // Side by side, so that a new token reads the head once for all of its blocks.
    let carried = Tensor::f_stack(&carried.collect::<Result<Vec<_>, _>>()?, 1)?;
    let (mut ids, mut shares) = (Vec::new(), Vec::new());
    for part in carried.f_split(TOKENS_AT_ONCE, 0)? {
        let all = model.unembed(&part.f_flatten(0, 1)?)?.f_softmax(-1, None)?;
        let likeliest = all.f_topk(LOOKED_AT.min(all.size2()?.1), -1, true, true)?;
        shares.extend(Vec::<Vec<f32>>::try_from(likeliest.0)?);
        ids.extend(Vec::<Vec<i64>>::try_from(likeliest.1)?);
    }

    let (first, tokenizer) = (trace.tokens.len() - ids.len() / blocks.len(), model.tokenizer()?);
    for (row, (ids, shares)) in ids.into_iter().zip(shares).enumerate() {
        let (at, mut words) = (first + row / blocks.len(), Vec::new());
        let unfinished = trace.tokens[..=at].iter().rev().take_while(|token| token.text.is_empty()).count();
        let unfinished: Vec<u32> =
            trace.tokens[at + 1 - unfinished..=at].iter().map(|token| token.id).collect();
        let following = trace.tokens.get(at + 1).map(|token| token.id).or(next);
        for (id, share) in ids.into_iter().map(|id| id as u32).zip(shares) {
            match tokenizer.label(&unfinished, id)? {
                label if !label.contains('◌') => words.push((label, share)),
                _ if Some(id) == following => words.push((String::new(), share)),
                _ => {}
            }
            if words.len() == WORDS {
                break;
            }
        }
        trace.tokens[at].words.push(words);
    }
    Ok(())
}
