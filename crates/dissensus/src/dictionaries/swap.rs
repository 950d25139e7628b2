//! A study's swap: one passage's features, or its dense state, put into the other's forced prompt.

use std::collections::BTreeMap;
use std::ops::Range;

use dissensus_dict::{Sites, SparseCoder};
use dissensus_model::{Model, Nudge, Point, Site};
use dissensus_study::{Input, Swap, SwappedAnswers};
use dissensus_tensor::tch::{Kind, Tensor};
use dissensus_tensor::to_vec;

use crate::Error;
use crate::source::log_probability;
use crate::windows::chat_tokens;

/// One forced prompt, read up to the dictionary's block.
struct Side {
    ids: Vec<u32>,
    answers: Vec<Vec<u32>>,
    positions: Range<usize>,
    /// The block's input, at every token.
    states: Tensor,
    /// Means over the positions: of the dictionary's input, of its target and of the block's output.
    means: [Tensor; 3],
    /// Of the swapped features.
    values: Vec<f32>,
}

pub(super) fn swap(
    model: &Model,
    dictionary: &dyn SparseCoder,
    swap: &Swap<'_>,
) -> Result<Option<[SwappedAnswers; 2]>, Error> {
    let sites = dictionary.card().sites_in(model)?;
    let (Site::Block(block, point), Some(a), Some(b)) =
        (sites.output, read(model, dictionary, sites, swap, 0)?, read(model, dictionary, sites, swap, 1)?)
    else {
        return Ok(None);
    };
    let receive = |own: &Side, other: &Side| {
        let changes: Vec<f32> =
            own.values.iter().zip(&other.values).map(|(own, other)| other - own).collect();
        let sets = [swap.features].into_iter().chain(swap.random.iter().map(Vec::as_slice));
        let rows = sets.map(|set| set.iter().copied().zip(changes.iter().copied())).collect();
        let written = dictionary.written(&rows, &own.means[0])?;
        let lengths = written.f_norm_scalaropt_dim(2.0, [1], true)?;
        let written = written.f_mul(&lengths.f_select(0, 0)?)?.f_div(&lengths.f_clamp_min(1e-20)?)?;

        let dense = |at: usize| other.means[at].f_sub(&own.means[at]);
        let mut nudges = vec![
            Nudge { point, vector: dense(1)?.f_zeros_like()? },
            Nudge { point, vector: dense(1)? },
            Nudge { point: Point::ResidPost, vector: dense(2)? },
        ];
        // Where the features are the same in both, there is nothing to run.
        if changes.iter().any(|&change| change != 0.0) {
            nudges.extend(written.f_unbind(0)?.into_iter().map(|vector| Nudge { point, vector }));
        }
        let mut scores = own.scores(model, block, &nudges)?.into_iter();
        let clean = scores.next().unwrap_or_default();
        let mut next = || scores.next().unwrap_or_else(|| clean.clone());
        let (target, state, features, random) =
            (next(), next(), next(), swap.random.iter().map(|_| next()).collect());
        Ok::<_, Error>(SwappedAnswers { clean, features, target, state, random })
    };
    Ok(Some([receive(&a, &b)?, receive(&b, &a)?]))
}

/// `None` if the input is no chat, or its template hides the passage.
fn read(
    model: &Model,
    dictionary: &dyn SparseCoder,
    sites: Sites,
    swap: &Swap<'_>,
    side: usize,
) -> Result<Option<Side>, Error> {
    let (Input::Chat { message, answers }, Site::Block(block, _)) = (&swap.inputs[side], sites.output) else {
        return Ok(None);
    };
    let tokens = chat_tokens(model, message)?;
    let positions = match &swap.passages {
        None => tokens.ids.len() - 1..tokens.ids.len(),
        Some(passages) => {
            // Some templates trim a message.
            let Some(start) = tokens.text.rfind(message.trim()) else { return Ok(None) };
            let [first, end] = [passages[side].start, passages[side].end]
                .map(|byte| (start + byte).saturating_sub(message.len() - message.trim_start().len()));
            tokens.spans.partition_point(|span| span.end <= first)
                ..tokens.spans.partition_point(|span| span.start < end)
        }
    };
    let all = [
        sites.input,
        sites.output,
        Site::Block(block, Point::ResidPost),
        Site::Block(block, Point::ResidPre),
    ];
    let trace = model.run(&[&tokens.ids]).read(all).forward()?;
    let rows = |site| {
        Ok::<_, Error>(
            trace
                .get(site, 0)?
                .f_narrow(0, positions.start as i64, positions.len() as i64)?
                .f_to_kind(Kind::Float)?,
        )
    };
    let mean = |at: usize| Ok::<_, Error>(rows(all[at])?.f_mean_dim(0, false, None)?);
    let features: BTreeMap<u32, f32> =
        dictionary.encode(&rows(sites.input)?)?.to_rows()?.mean(0..positions.len()).into_iter().collect();
    Ok(Some(Side {
        answers: answers
            .iter()
            .map(|answer| model.tokenizer()?.encode_continuation(answer))
            .collect::<Result<_, _>>()?,
        states: trace.get(all[3], 0)?.shallow_clone(),
        means: [mean(0)?, mean(1)?, mean(2)?],
        values: swap.features.iter().map(|feature| features.get(feature).copied().unwrap_or(0.0)).collect(),
        ids: tokens.ids,
        positions,
    }))
}

impl Side {
    /// `[nudges, answers]`
    fn scores(&self, model: &Model, block: usize, nudges: &[Nudge]) -> Result<Vec<Vec<f32>>, Error> {
        let mut scores = vec![vec![0.0; self.answers.len()]; nudges.len()];
        let mut left: Vec<usize> =
            (0..self.answers.len()).filter(|&answer| !self.answers[answer].is_empty()).collect();
        // One run serves every answer whose tokens but the last begin the longest one's.
        let opening = |answer: usize| &self.answers[answer][..self.answers[answer].len() - 1];
        while let Some(longest) =
            left.iter().map(|&answer| opening(answer)).max_by_key(|opening| opening.len())
        {
            let input = Site::Block(block, Point::ResidPre);
            let states = match longest {
                [] => self.states.shallow_clone(),
                _ => model
                    .run(&[[&self.ids, longest].concat()])
                    .read([input])
                    .forward()?
                    .get(input, 0)?
                    .shallow_clone(),
            };
            let logits = to_vec(&model.nudged_logits(
                block,
                &states,
                self.positions.clone(),
                nudges,
                longest.len() + 1,
            )?)?;
            for answer in left.extract_if(.., |answer| longest.starts_with(opening(*answer))) {
                let tokens = &self.answers[answer];
                for (scores, logits) in scores.iter_mut().zip(logits.chunks(logits.len() / nudges.len())) {
                    scores[answer] =
                        log_probability(&logits[..tokens.len() * model.config().vocabulary()], tokens);
                }
            }
        }
        Ok(scores)
    }
}
