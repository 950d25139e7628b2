//! Times a model on made-up prompts, beside the rate of bare matrix products on the same device.

use dissensus::dict::{Dictionary, Parameters, Recipe, SparseCoder, Sparsity, Trainer};
use dissensus::lens::{Fit, LogitLens, Reader, Transport};
use dissensus::model::{Example, Model, Placement, Sampling, Shape, Site};
use dissensus::pipeline::{best_time, product_gflops};
use dissensus::tch::{Kind, Tensor};
use dissensus::tensor::available_memory;
use serde::Serialize;

use anyhow::Error;

const MOST_TRAINED: usize = 16_384;
/// The steps that a timing can take.
const STEPS: usize = 4;

/// A kind of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Workload {
    /// Prompts of 128 tokens with nothing in common, each pooled to its mean.
    Text,
    /// A study's chat readings: 26 tokens common to all, 24 common to a passage's two prompts, and
    /// 22 of each prompt's own, of which the last is kept.
    Readings,
    /// Prompts of up to 4,096 tokens, as a study's whole works are, each pooled to its mean.
    Long,
}

/// The best of up to three timed passes, after one that loads the weights.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Throughput {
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
    pub(crate) fn measure(model: &Model, workload: Workload, tokens: usize) -> Result<Self, Error> {
        let (prompts, blocks) = (workload.prompts(tokens, model.config()), model.config().blocks());
        let example = |ids: &Vec<u32>| match workload {
            Workload::Text | Workload::Long => {
                Example { ids: ids.clone(), positions: (1..ids.len()).collect() }
            }
            Workload::Readings => Example::last(ids.clone()),
        };
        let run = || model.capture(prompts.iter().map(example)).read((0..blocks).map(Site::output_of)).mean();
        let to_host = |rows: dissensus::model::Rows| rows.each_on_host(|_, _| Ok::<_, Error>(()));
        let seconds = best_time(model.placement(), || run().for_each_site(to_host))?;

        let (tokens, tokens_computed) = (prompts.iter().map(Vec::len).sum(), run().tokens_computed()?);
        let product_gflops =
            product_gflops(model.placement(), [model.batch_tokens(), model.config().width()])?;
        // The last block computes little but the positions that are read.
        let in_last =
            if workload == Workload::Readings { prompts.len() } else { tokens_computed - prompts.len() };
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

/// The tokens a second that are added to one short prompt.
pub(crate) fn generation_rate(model: &Model) -> Result<f64, Error> {
    let (prompt, mut added) = (Workload::Long.prompts(16, model.config()), 0);
    // Each token reads streamed weights again.
    let sampling = Sampling::greedy(if model.streams() { 2 } else { 32 });
    let seconds = best_time(model.placement(), || {
        model.generate(&prompt[..1], sampling, |_| false).map(|replies| added = replies[0].len())
    })?;
    Ok(added as f64 / seconds)
}

/// The times of a random TopK transcoder with 32 active features on 2,048 tokens, in f32.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct DictionaryThroughput {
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
    pub(crate) fn measure(width: usize, features: usize, placement: Placement) -> Result<Self, Error> {
        let recipe = Recipe { features: features.min(MOST_TRAINED), ..Recipe::default() };
        recipe.validate()?;
        let (needed, most) =
            ((2 * width * size_of::<f32>()) as u64, available_memory(placement.device).unwrap_or(u64::MAX));
        if features as u64 > most / needed {
            let (work, needed) = ("the transcoder".into(), needed.saturating_mul(features as u64));
            return Err(dissensus::model::Error::TooLarge { work, needed, budget: most }.into());
        }
        let options = (Kind::Float, placement.device);
        let matrix = |rows: usize| Tensor::f_randn([rows as i64, width as i64], options);
        let (x, y) = (matrix(recipe.batch)?, matrix(recipe.batch)?);
        let mut trainer = Trainer::new(&recipe, 0, STEPS, &x, &y)?;
        let step_seconds = best_time(placement, || trainer.step(&x, &y).map(drop))?;
        drop(trainer);
        let dictionary = Dictionary::new(Parameters {
            encoder: matrix(features)?,
            encoder_bias: Tensor::f_zeros([features as i64], options)?,
            decoder: matrix(features)?,
            decoder_bias: Tensor::f_zeros([width as i64], options)?,
            sparsity: Sparsity::TopK(recipe.k),
        })?;
        let apply_seconds =
            best_time(placement, || dictionary.decode(&dictionary.encode(&x)?, &x).map(drop))?;
        Ok(Self { features, apply_seconds, trained_features: recipe.features, step_seconds })
    }
}

/// The times of a lens on one prompt. Both grow in proportion to the blocks.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct LensThroughput {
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
    pub(crate) fn measure(model: &Model, tokens: Option<usize>) -> Result<Self, Error> {
        let (Fit { skip, max_tokens, .. }, config) = (Fit::default(), model.config());
        let affordable = skip + 2 + (2.2e10 / (config.width() as f64).powi(3)) as usize;
        let usual = if model.placement().device.is_cuda() { max_tokens } else { max_tokens.min(affordable) };
        let tokens = tokens.unwrap_or(usual.min(config.context()));
        let (fit, mut lens) = (Fit { target: Some(1), max_tokens: tokens, ..Fit::default() }, None);
        let ids: Vec<u32> = (0..tokens).map(|at| (7_919 * at % model.config().vocabulary()) as u32).collect();
        let fit_seconds_per_block = best_time(model.placement(), || {
            lens = Some(fit.run(model, &[&ids], None, |_| {})?);
            Ok::<_, Error>(())
        })?;
        let reader = Reader::new(model, lens.as_ref().map_or(&LogitLens as &dyn Transport, |lens| lens))?
            .at_layers(&[0])?;
        let read_seconds_per_block =
            best_time(model.placement(), || reader.read(&ids, 10, &[], None).map(drop))?;
        Ok(Self { tokens, fit_seconds_per_block, read_seconds_per_block })
    }
}

impl Workload {
    fn prompts(self, tokens: usize, shape: &Shape) -> Vec<Vec<u32>> {
        let (vocabulary, longest) = (shape.vocabulary(), tokens.min(shape.context()).clamp(2, 4_096));
        // Runs with different labels differ from their first token on.
        let run = |label: usize, length: usize| {
            (0..length).map(move |at| ((label + 7_919 * at) % vocabulary) as u32)
        };
        match self {
            Self::Text => (0..tokens.div_ceil(128)).map(|n| run(n, 128).collect()).collect(),
            Self::Long => (0..tokens.div_ceil(longest)).map(|n| run(n, longest).collect()).collect(),
            Self::Readings => (0..tokens.div_ceil(72))
                .map(|n| run(0, 26).chain(run(n / 2, 24)).chain(run(n, 22)).collect())
                .collect(),
        }
    }
}
