//! The text of a run, divided by whole documents.

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::shards::Shard;
use super::shuffled;
use crate::{Error, Example, Recipe};

const MAX_HELD_OUT: usize = 50_000;

/// The text in shards: to train on, and held out.
pub(super) struct Text {
    pub train: Vec<Shard>,
    pub held_out: Vec<Shard>,
    pub tokens: usize,
}

impl Text {
    /// The same for every seed, so that all are judged on the same documents.
    pub(super) fn split(documents: &[Vec<Example>], recipe: &Recipe) -> Result<Self, Error> {
        let usable = |document: &Vec<Example>| {
            document.iter().filter(|example| !example.positions.is_empty()).cloned().collect()
        };
        let order = shuffled(documents.len(), &mut ChaCha8Rng::seed_from_u64(0));
        let mut train: Vec<Vec<Example>> = order.into_iter().map(|index| usable(&documents[index])).collect();
        train.retain(|document| !document.is_empty());
        let distinct = |example: &Example| example.positions.iter().copied().collect::<BTreeSet<_>>();
        let tokens_in =
            |document: &Vec<Example>| document.iter().map(|example| distinct(example).len()).sum::<usize>();
        let (all, documents) = (train.iter().map(tokens_in).sum::<usize>(), train.len());

        let (mut held_out, mut tokens) = (Vec::new(), all);
        while all - tokens < ((recipe.held_out * all as f64).ceil() as usize).clamp(2, MAX_HELD_OUT) {
            let Some(mut document) = train.pop() else { break };
            tokens -= tokens_in(&document);
            document
                .iter_mut()
                .for_each(|example| example.positions = distinct(example).into_iter().collect());
            held_out.push(document);
        }
        if tokens < recipe.batch {
            return Err(Error::TooLittleText { tokens: all, documents, left: tokens, needed: recipe.batch });
        }
        Ok(Self { train: Shard::cut(train), held_out: Shard::cut(held_out), tokens })
    }
}
