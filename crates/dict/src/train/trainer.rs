//! One dictionary in training.
//!
//! Only the encoder's product is dense. The gradients are sparse sums, and each block of features
//! has its gradient made and used while it is in the caches.

use dissensus_tensor::{available_memory, to_vec, weighted_sums};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::adam::{Learned, Step};
use super::gradient::{BIAS, DECODER, DECODER_BIAS, ENCODER, Gradient, LOGARITHM, MAGNITUDE_BIAS, Pass};
use super::start::{self, Units};
use super::{directions, lengths, spares};
use crate::features::{Entries, bounds};
use crate::{Architecture, Error, Parameters, Recipe, Sparsity};

/// On a CPU, the weights updated at once: with their gradient and Adam's state, about 4 MB.
const CPU_WEIGHTS_PER_BLOCK: i64 = 1 << 18;
/// The shares of the steps over which the rate rises and falls. No feature restarts in the fall.
const WARM_UP: f64 = 0.05;
const COOL_DOWN: f64 = 0.4;
/// How hard the penalty follows the logarithm of L0 over `k`: at once, and summed over the steps.
const PENALTY_GAINS: [f64; 2] = [2.0, 0.05];

/// Trains one dictionary on batches of inputs and targets.
pub struct Trainer {
    recipe: Recipe,
    seed: u64,
    steps: usize,
    done: usize,
    /// Of the inputs and the targets.
    units: [Units; 2],
    learned: Vec<Learned>,
    /// For each feature, the steps since it last fired.
    idle: Tensor,
    /// For BatchTopK, the running mean of the smallest value kept.
    threshold: Tensor,
    /// The penalty that would hold if L0 were `k`.
    penalty: Tensor,
}

impl Trainer {
    /// Sets up `steps` steps. `x` and `y`, `[rows, width]` in f32, are a sample that fixes the units,
    /// and each feature starts as one of its rows: it fires on that input and writes that target.
    pub fn new(recipe: &Recipe, seed: u64, steps: usize, x: &Tensor, y: &Tensor) -> Result<Self, Error> {
        recipe.validate()?;
        let needed = recipe.memory([x.size2()?.1, y.size2()?.1].map(|width| width as usize));
        if let Some(free) = available_memory(x.device()).filter(|&free| needed > free) {
            return Err(Error::TooLarge { needed, free });
        }
        let _no_gradients = tch::no_grad_guard();
        let (units, options) = ([Units::of(x)?, Units::of(y)?], (Kind::Float, x.device()));
        let with_spares =
            Recipe { features: recipe.features + spares::left(recipe.features, 0.0), ..*recipe };
        let (weights, penalty) =
            start::weights(&with_spares, seed, &units[0].apply(x)?, &units[1].apply(y)?)?;
        Ok(Self {
            recipe: *recipe,
            seed,
            steps,
            done: 0,
            units,
            learned: weights.into_iter().map(Learned::new).collect::<Result<_, _>>()?,
            idle: Tensor::f_zeros([with_spares.features as i64], options)?,
            threshold: Tensor::f_zeros([1], options)?,
            penalty: Tensor::f_full([1], penalty, options)?,
        })
    }

    /// The steps taken.
    pub(super) fn steps_done(&self) -> usize {
        self.done
    }

    /// The weights without the spares, and the penalty and threshold that training came to.
    pub(super) fn outcome(&self) -> Result<(Vec<Tensor>, [Tensor; 2]), Error> {
        Ok((
            spares::without(self.weights(), self.recipe.features)?,
            [&self.penalty, &self.threshold].map(Tensor::shallow_clone),
        ))
    }

    /// Starts from an [`outcome`](Self::outcome) of the same recipe instead.
    pub(super) fn starting_from(
        self,
        weights: Vec<Tensor>,
        [penalty, threshold]: [Tensor; 2],
    ) -> Result<Self, Error> {
        let idle = weights[BIAS].f_zeros_like()?;
        Ok(Self {
            learned: weights.into_iter().map(Learned::new).collect::<Result<_, _>>()?,
            idle,
            penalty,
            threshold,
            ..self
        })
    }

    /// They share the trainer's memory.
    fn weights(&self) -> Vec<Tensor> {
        self.learned.iter().map(|learned| learned.weights.shallow_clone()).collect()
    }

    /// Takes one step, and returns the share of this batch's variance that was left unexplained.
    pub fn step(&mut self, x: &Tensor, y: &Tensor) -> Result<f64, Error> {
        let _no_gradients = tch::no_grad_guard();
        let (x, weights) = (self.units[0].apply(x)?, self.weights());
        let pass = Pass::new(&self.recipe, &weights, &x)?;
        let active = pass.entries.columns.f_masked_select(&pass.values.f_gt(0.0)?)?;
        let penalty = self.steer_penalty(active.numel() as f64 / x.size2()?.0 as f64)?;
        let gradient = pass.gradient(&self.units[1].apply(y)?, penalty)?;

        let progress = self.done as f64 / self.steps.max(1) as f64;
        let shape = ((self.done + 1) as f64 / (WARM_UP * self.steps as f64))
            .min((1.0 - progress) / COOL_DOWN)
            .clamp(1e-6, 1.0);
        let step = Step { rate: self.recipe.learning_rate * shape, number: self.done as i32 + 1 };
        self.update(&x, &pass.entries, &gradient, step)?;

        self.idle = self.idle.f_add_scalar(1.0)?.f_index_fill(0, &active, 0.0)?;
        if pass.values.numel() > 0 {
            // Weighted to the last twentieth of the run, when the weights have settled.
            let weight = (20.0 / self.steps as f64).max(1.0 / (self.done + 1) as f64).min(1.0);
            self.threshold = self.threshold.f_lerp(&pass.values.f_min()?, weight)?;
        }
        let error = &gradient.errors[0].0;
        if progress < 1.0 - COOL_DOWN {
            self.restart_dead(&x, error)?;
        }
        self.done += 1;
        let spares = spares::left(self.recipe.features, self.done as f64 / self.steps.max(1) as f64);
        spares::drop_down_to(self.recipe.features + spares, &weights, &pass)?;
        Ok(lengths(error)?.f_square()?.f_mean(None)?.f_double_value(&[])?)
    }

    /// The penalty for a batch with this L0.
    fn steer_penalty(&mut self, l0: f64) -> Result<f64, Error> {
        if self.recipe.penalty.is_some() || !self.recipe.architecture.is_penalised() {
            return Ok(self.recipe.penalty.unwrap_or(0.0));
        }
        let excess = (l0 / self.recipe.k as f64).ln().clamp(-1.0, 1.0);
        self.penalty = self.penalty.f_mul_scalar((PENALTY_GAINS[1] * excess).exp())?.f_clamp(1e-7, 10.0)?;
        Ok(self.penalty.f_double_value(&[0])? * (PENALTY_GAINS[0] * excess).exp())
    }

    fn update(&self, x: &Tensor, entries: &Entries, gradient: &Gradient, step: Step) -> Result<(), Error> {
        let (features, (rows, width)) = (self.idle.size1()?, x.size2()?);
        let (order, indptr) =
            (entries.columns.f_argsort_stable(true, 0, false)?, bounds(&entries.columns, features)?);
        let by_feature = |each: &Tensor| each.f_index_select(0, &order);
        let (tokens, slopes) = (by_feature(&entries.rows)?, by_feature(&gradient.slopes)?);
        let values: Vec<Tensor> =
            gradient.errors.iter().map(|(_, values)| by_feature(values)).collect::<Result<_, _>>()?;

        let block = if x.device().is_cuda() { features } else { (CPU_WEIGHTS_PER_BLOCK / width).max(1) };
        for first in (0..features).step_by(block as usize) {
            let ends = indptr.f_slice(0, first, first + block + 1, 1)?;
            let (start, end) = (ends.f_int64_value(&[0])?, ends.f_int64_value(&[-1])?);
            let (ends, part) = (ends.f_sub_scalar(start)?, |all: &Tensor| all.f_slice(0, start, end, 1));
            let sums = |table: &Tensor, factors: &Tensor| {
                weighted_sums(table, &ends, &part(&tokens)?, &part(factors)?)
            };
            let mut decoder = sums(&gradient.errors[0].0, &values[0])?;
            for ((error, _), values) in gradient.errors.iter().zip(&values).skip(1) {
                decoder = decoder.f_add_(&sums(error, values)?)?;
            }
            if let Some(shrink) = &gradient.shrink {
                let these = |all: &Tensor| all.f_slice(0, first, first + block, 1);
                decoder = decoder.f_addcmul_(&these(shrink)?, &these(&self.learned[DECODER].weights)?)?;
            }
            self.learned[DECODER].update(first, decoder, step)?;
            self.learned[ENCODER].update(first, sums(x, &slopes)?, step)?;
        }
        let ones = Tensor::f_ones([rows, 1], (Kind::Float, x.device()))?;
        // A bias's step is a whole unit's worth, where a weight's is spread over the width.
        let gentle = Step { rate: step.rate / (width as f64).sqrt(), ..step };
        for (at, each) in &gradient.vectors {
            let step = match *at {
                LOGARITHM => Step { rate: 5.0 * step.rate, ..step },
                // It is the threshold that a penalty works on, and must keep up with the weights.
                _ if self.recipe.architecture.is_penalised() => step,
                _ => gentle,
            };
            self.learned[*at].update(
                0,
                weighted_sums(&ones, &indptr, &tokens, &by_feature(each)?)?.f_view(-1)?,
                step,
            )?;
        }
        let sums = gradient.errors.iter().map(|(error, _)| error.f_sum_dim_intlist(0, false, None));
        let sums = Tensor::f_stack(&sums.collect::<Result<Vec<_>, _>>()?, 0)?;
        self.learned[DECODER_BIAS].update(0, sums.f_sum_dim_intlist(0, false, None)?, gentle)
    }

    /// Points dead features at tokens drawn by their squared error, to write a little of what is missing there.
    fn restart_dead(&mut self, x: &Tensor, error: &Tensor) -> Result<(), Error> {
        let rows = x.size2()?.0;
        let dead = self
            .idle
            .f_ge(self.recipe.dead_after as f64 / rows as f64)?
            .f_logical_and(&self.learned[BIAS].weights.f_isfinite()?)?
            .f_nonzero()?
            .f_squeeze_dim(1)?
            .f_slice(0, 0, (rows / 8).max(1), 1)?;
        if dead.numel() == 0 {
            return Ok(());
        }
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(self.done as u64 + 1);
        let keys: Vec<f32> = to_vec(&lengths(error)?)?
            .iter()
            .map(|length| length * length / -random.random::<f32>().ln())
            .collect();
        let chosen =
            Tensor::f_from_slice(&keys)?.f_topk(dead.size1()?, 0, true, true)?.1.f_to_device(x.device())?;
        let is_penalised = self.recipe.architecture.is_penalised();
        for (at, learned) in self.learned.iter_mut().enumerate().filter(|(at, _)| *at != DECODER_BIAS) {
            let typical = || -> Result<Tensor, Error> { Ok(lengths(&learned.weights)?.f_mean(None)?) };
            let fresh = match at {
                ENCODER => directions(&x.f_index_select(0, &chosen)?)?.f_mul(&typical()?)?,
                DECODER => {
                    directions(&error.f_index_select(0, &chosen)?)?.f_mul(&typical()?.f_mul_scalar(-0.5)?)?
                }
                // With no threshold, it would fire on half the tokens.
                _ if is_penalised => learned.weights.f_median()?.f_expand_as(&dead)?,
                _ => dead.f_zeros_like()?.f_to_kind(Kind::Float)?,
            };
            learned.restart(&dead, &fresh)?;
        }
        self.idle = self.idle.f_index_fill(0, &dead, 0.0)?;
        Ok(())
    }

    /// The dictionary so far, in the units of the raw activations. All but TopK are exactly a JumpReLU.
    pub fn parameters(&self) -> Result<Parameters, Error> {
        let (weights, [input, output]) = (self.outcome()?.0, &self.units);
        let (mut encoder, mut bias) = (weights[ENCODER].f_div(&input.size)?, &weights[BIAS]);
        let sparsity = match self.recipe.architecture {
            Architecture::TopK => Sparsity::TopK(self.recipe.k),
            Architecture::BatchTopK => Sparsity::JumpRelu(self.threshold.f_expand_as(bias)?.f_contiguous()?),
            Architecture::Standard => Sparsity::JumpRelu(bias.f_zeros_like()?),
            Architecture::JumpRelu => Sparsity::JumpRelu(weights[LOGARITHM].f_exp()?),
            Architecture::Gated => {
                let scales = weights[LOGARITHM].f_exp()?;
                let where_the_gate_opens = weights[MAGNITUDE_BIAS].f_sub(&bias.f_mul(&scales)?)?;
                (encoder, bias) = (encoder.f_mul(&scales.f_unsqueeze(1)?)?, &weights[MAGNITUDE_BIAS]);
                Sparsity::JumpRelu(where_the_gate_opens.f_relu()?)
            }
        };
        Ok(Parameters {
            encoder_bias: bias.f_sub(&encoder.f_mv(&input.mean)?)?,
            encoder,
            decoder: weights[DECODER].f_mul(&output.size)?,
            decoder_bias: weights[DECODER_BIAS].f_mul(&output.size)?.f_add(&output.mean)?,
            sparsity,
        })
    }

    fn state(&self) -> impl Iterator<Item = &Tensor> {
        self.learned.iter().flat_map(|learned| [&learned.weights, &learned.mean, &learned.square]).chain([
            &self.idle,
            &self.threshold,
            &self.penalty,
        ])
    }

    /// All that changes in training.
    pub(super) fn checkpoint(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = (self.done as u64).to_le_bytes().to_vec();
        for tensor in self.state() {
            bytes.extend_from_slice(bytemuck::cast_slice(&to_vec(tensor)?));
        }
        Ok(bytes)
    }

    /// Takes up a checkpoint of a trainer that was set up alike. One of another size is ignored.
    pub(super) fn restore(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let size = 4 * self.state().map(Tensor::numel).sum::<usize>();
        let Some((done, mut rest)) = bytes.split_first_chunk().filter(|(_, rest)| rest.len() == size) else {
            return Ok(());
        };
        for tensor in self.state() {
            let part;
            (part, rest) = rest.split_at(4 * tensor.numel());
            tensor.shallow_clone().f_copy_(&Tensor::f_from_data_size(part, &tensor.size(), Kind::Float)?)?;
        }
        self.done = u64::from_le_bytes(*done) as usize;
        Ok(())
    }
}
