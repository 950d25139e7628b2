//! Times a model on made-up prompts, beside the rate of bare matrix products on the same device.

use std::time::{Duration, Instant};

use dissensus_dict::{Dictionary, Parameters, Recipe, SparseCoder, Sparsity, Trainer};
use dissensus_lens::{Fit, LogitLens, Reader, Transport};
use dissensus_model::{Model, Placement, Point, Pool, Probe, Site};
use dissensus_tensor::tch::{Kind, Tensor};
use dissensus_tensor::{available_memory, linear};
use serde::Serialize;

use crate::Error;

const MOST_TRAINED: usize = 16_384;
const REPEATS: usize = 3;
/// Work that has been timed for this long is not repeated.
const LONG_ENOUGH: Duration = Duration::from_secs(10);

/// A kind of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Workload {
    /// Prompts of 128 tokens with nothing in common, each pooled to its mean.
    Text,
    /// A study's chat readings: 26 tokens common to all, 24 common to a passage's two prompts, and
    /// 22 of each prompt's own, of which the last is kept.
    Readings,
}

/// The best of up to three timed passes, after one that loads the weights.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Throughput {
    /// What was timed.
    pub workload: Workload,
    /// The tokens in the prompts.
    pub tokens: usize,
    /// Those computed, with each shared prefix once in a batch.
    pub tokens_computed: usize,
    /// The time of one pass.
    pub seconds: f64,
    /// `tokens` over `seconds`.
    pub tokens_per_second: f64,
    /// The rate of bare products of a batch with a square matrix as wide as the model.
    pub product_gflops: f64,
    /// The time that the computed tokens' products would take at that rate, over `seconds`.
    pub share_of_product_rate: f64,
}

impl Throughput {
    /// Times about `tokens` tokens through every block, keeping each block's output.
    pub fn measure(model: &Model, workload: Workload, tokens: usize) -> Result<Self, Error> {
        let (prompts, blocks) =
            (workload.prompts(tokens, model.config().vocabulary()), model.config().blocks());
        let sites: Vec<Site> = (0..blocks).map(|block| Site::Block(block, Point::ResidPost)).collect();
        let pool = |ids: &[u32]| {
            if workload == Workload::Text { Pool::Mean((1..ids.len()).collect()) } else { Pool::last(ids) }
        };
        let probes: Vec<Probe<'_>> =
            prompts.iter().map(|ids| Probe { ids, sites: &sites, pool: pool(ids) }).collect();
        let seconds = best_time(model.placement(), || model.capture(&probes, |_| Ok(())))?;

        let (tokens, tokens_computed) = (prompts.iter().map(Vec::len).sum(), model.tokens_computed(&probes)?);
        let product_gflops = product_gflops(model)?;
        // The last block computes little but the positions that are read.
        let in_last =
            if workload == Workload::Text { tokens_computed - prompts.len() } else { prompts.len() };
        let gflop = 2e-9
            * (tokens_computed * (blocks - 1) + in_last) as f64
            * model.config().weights_per_block() as f64;
        let (tokens_per_second, share_of_product_rate) =
            (tokens as f64 / seconds, gflop / product_gflops / seconds);
        Ok(Self {
            workload,
            tokens,
            tokens_computed,
            seconds,
            tokens_per_second,
            product_gflops,
            share_of_product_rate,
        })
    }
}

/// The times of a random TopK transcoder with 32 active features on 2,048 tokens, in f32.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DictionaryThroughput {
    /// Its number of features.
    pub features: usize,
    /// Seconds to encode and decode.
    pub apply_seconds: f64,
    /// The features of the one that is trained: as many, or as many as a study would train.
    pub trained_features: usize,
    /// Seconds for one step of its training.
    pub step_seconds: f64,
}

impl DictionaryThroughput {
    /// At a model's width.
    pub fn measure(width: usize, features: usize, placement: Placement) -> Result<Self, Error> {
        let recipe = Recipe { features: features.min(MOST_TRAINED), ..Recipe::default() };
        recipe.validate()?;
        let (needed, most) =
            ((2 * width * size_of::<f32>()) as u64, available_memory(placement.device).unwrap_or(u64::MAX));
        if features as u64 > most / needed {
            let (work, needed) = ("the transcoder".into(), needed.saturating_mul(features as u64));
            return Err(dissensus_model::Error::TooLarge { work, needed, budget: most }.into());
        }
        let options = (Kind::Float, placement.device);
        let matrix = |rows: usize| Tensor::f_randn([rows as i64, width as i64], options);
        let (x, y) = (matrix(recipe.batch)?, matrix(recipe.batch)?);
        let mut trainer = Trainer::new(&recipe, 0, REPEATS + 1, &x, &y)?;
        let step_seconds = best_time(placement, || Ok(trainer.step(&x, &y).map(drop)?))?;
        drop(trainer);
        let dictionary = Dictionary::new(Parameters {
            encoder: matrix(features)?,
            encoder_bias: Tensor::f_zeros([features as i64], options)?,
            decoder: matrix(features)?,
            decoder_bias: Tensor::f_zeros([width as i64], options)?,
            sparsity: Sparsity::TopK(recipe.k),
        })?;
        let apply_seconds =
            best_time(placement, || Ok(dictionary.decode(&dictionary.encode(&x)?, &x).map(drop)?))?;
        Ok(Self { features, apply_seconds, trained_features: recipe.features, step_seconds })
    }
}

/// The times of a lens on one prompt. Both grow in proportion to the blocks.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LensThroughput {
    /// The prompt's length.
    pub tokens: usize,
    /// Seconds to fit one block's matrix.
    pub fit_seconds_per_block: f64,
    /// Seconds to read the top 10 words at every position of one block.
    pub read_seconds_per_block: f64,
}

impl LensThroughput {
    /// On the model's first two blocks. With no length given, a fit's default, or on a CPU as much of
    /// that as takes a few seconds: the work grows with the cube of the width.
    pub fn measure(model: &Model, tokens: Option<usize>) -> Result<Self, Error> {
        let (Fit { skip, max_tokens, .. }, config) = (Fit::default(), model.config());
        let affordable = skip + 2 + (2.2e10 / (config.width() as f64).powi(3)) as usize;
        let usual = if model.placement().device.is_cuda() { max_tokens } else { max_tokens.min(affordable) };
        let tokens = tokens.unwrap_or(usual.min(config.context()));
        let (fit, mut lens) = (Fit { target: Some(1), max_tokens: tokens, ..Fit::default() }, None);
        let ids: Vec<u32> = (0..tokens).map(|at| (7_919 * at % model.config().vocabulary()) as u32).collect();
        let fit_seconds_per_block = best_time(model.placement(), || {
            lens = Some(fit.run(model, &[&ids], None, |_| {})?);
            Ok(())
        })?;
        let reader = Reader::new(model, lens.as_ref().map_or(&LogitLens as &dyn Transport, |lens| lens))?
            .at_layers(&[0])?;
        let read_seconds_per_block =
            best_time(model.placement(), || Ok(reader.read(&ids, 10, &[], None).map(drop)?))?;
        Ok(Self { tokens, fit_seconds_per_block, read_seconds_per_block })
    }
}

impl Workload {
    fn prompts(self, tokens: usize, vocabulary: usize) -> Vec<Vec<u32>> {
        // Runs with different labels differ from their first token on.
        let run = |label: usize, length: usize| {
            (0..length).map(move |at| ((label + 7_919 * at) % vocabulary) as u32)
        };
        match self {
            Self::Text => (0..tokens.div_ceil(128)).map(|n| run(n, 128).collect()).collect(),
            Self::Readings => (0..tokens.div_ceil(72))
                .map(|n| run(0, 26).chain(run(n / 2, 24)).chain(run(n, 22)).collect())
                .collect(),
        }
    }
}

pub(crate) fn product_gflops(model: &Model) -> Result<f64, Error> {
    let (placement, rows, width) =
        (model.placement(), model.batch_tokens().min(16_384), model.config().width());
    // About a tenth of a second's worth.
    let enough = if placement.device.is_cuda() { 3e13 } else { 1e10 };
    let products = ((enough / (rows * width * width) as f64) as usize).clamp(1, 100);
    // Not constants, on which a GPU draws less power and so clocks higher.
    let matrix =
        |rows: usize| Tensor::f_randn([rows as i64, width as i64], (placement.kind(), placement.device));
    let (x, weight) = (matrix(rows)?, matrix(width)?);
    let seconds =
        best_time(placement, || Ok((0..products).try_for_each(|_| linear(&x, &weight, None).map(drop))?))?;
    Ok(2e-9 * (products * rows * width * width) as f64 / seconds)
}

fn best_time(placement: Placement, mut work: impl FnMut() -> Result<(), Error>) -> Result<f64, Error> {
    let mut work = || work().map(|()| placement.synchronize());
    work()?;
    let (began, mut best) = (Instant::now(), f64::INFINITY);
    for _ in (0..REPEATS).take_while(|&done| done == 0 || began.elapsed() < LONG_ENOUGH) {
        let start = Instant::now();
        work()?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    Ok(best)
}
