//! One dictionary in training.
//!
//! Only the encoder's product is dense. The gradients are written out by hand as sparse sums, and
//! each block of features has its gradient made and used while it is in the caches.

use dissensus_tensor::{Matrix, physical_memory, to_vec, weighted_sums};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::adam::{Learned, Step};
use crate::encoder::{Encoder, Rule};
use crate::features::{Entries, bounds};
use crate::{Architecture, Error, Parameters, Recipe, Sparsity};

/// On a CPU, the weights updated at once: with their gradient and Adam's state, about 4 MB.
const CPU_WEIGHTS_PER_BLOCK: i64 = 1 << 18;
/// The shares of the steps over which the rate rises and falls. No feature restarts in the fall.
const WARM_UP: f64 = 0.05;
const COOL_DOWN: f64 = 0.4;

/// Trains one dictionary on batches of inputs and targets.
pub struct Trainer {
    recipe: Recipe,
    seed: u64,
    steps: usize,
    done: usize,
    /// It learns on inputs and targets that are centred, with a mean squared length of 1.
    units: [Units; 2],
    /// The encoder, its bias, the decoder and its bias.
    learned: [Learned; 4],
    /// For each feature, the steps since it last fired.
    idle: Tensor,
    /// For BatchTopK, the running mean of the smallest value kept.
    threshold: Tensor,
}

struct Units {
    mean: Tensor,
    size: Tensor,
}

impl Units {
    fn of(x: &Tensor) -> Result<Self, Error> {
        let mean = x.f_mean_dim(0, false, None)?;
        Ok(Self { size: lengths(&x.f_sub(&mean)?)?.f_square()?.f_mean(None)?.f_sqrt()?, mean })
    }

    fn apply(&self, x: &Tensor) -> Result<Tensor, Error> {
        Ok(x.f_sub(&self.mean)?.f_div_(&self.size)?)
    }
}

fn lengths(x: &Tensor) -> Result<Tensor, Error> {
    Ok(x.f_norm_scalaropt_dim(2.0, [1], true)?.f_clamp_min(1e-12)?)
}

fn directions(x: &Tensor) -> Result<Tensor, Error> {
    Ok(x.f_div(&lengths(x)?)?)
}

impl Trainer {
    /// Sets up `steps` steps. `x` and `y`, `[rows, width]` in f32, are a sample that fixes the units,
    /// and each feature starts as one of its rows: it fires on that input and writes that target.
    pub fn new(recipe: &Recipe, seed: u64, steps: usize, x: &Tensor, y: &Tensor) -> Result<Self, Error> {
        recipe.validate()?;
        // The weights, Adam's two sums, and the copies made at the start and on saving.
        let needed = 4 * 6 * recipe.features as u64 * (x.size2()?.1 + y.size2()?.1) as u64;
        if !x.device().is_cuda() && physical_memory().is_some_and(|memory| needed > memory) {
            return Err(Error::Setting {
                name: "features",
                problem: "is too large for this machine's memory",
            });
        }
        let _no_gradients = tch::no_grad_guard();
        let (units, features, options) =
            ([Units::of(x)?, Units::of(y)?], recipe.features as i64, (Kind::Float, x.device()));
        let (x, y, mut random) = (units[0].apply(x)?, units[1].apply(y)?, ChaCha8Rng::seed_from_u64(seed));
        let rows = super::shuffled(x.size2()?.0 as usize, &mut random)
            .into_iter()
            .cycle()
            .take(recipe.features)
            .map(|row| row as i64);
        let rows = Tensor::f_from_slice(&rows.collect::<Vec<_>>())?.f_to_device(x.device())?;
        // Noise parts the features that start on equal rows.
        let noise: Vec<f32> = (0..features * x.size2()?.1).map(|_| random.random_range(-1.0..1.0)).collect();
        let noise =
            directions(&Tensor::f_from_slice(&noise)?.f_view([features, -1])?.f_to_device(x.device())?)?
                .f_mul_scalar(0.3)?;
        let encoder = directions(&directions(&x.f_index_select(0, &rows)?)?.f_add(&noise)?)?;
        let decoder = directions(&y.f_index_select(0, &rows)?)?;
        let biases = [Tensor::f_zeros([features], options)?, Tensor::f_zeros([y.size2()?.1], options)?];
        let [encoder_bias, decoder_bias] = biases.map(Learned::new);
        let learned = [Learned::new(encoder)?, encoder_bias?, Learned::new(decoder)?, decoder_bias?];
        let (idle, threshold) = (Tensor::f_zeros([features], options)?, Tensor::f_zeros([1], options)?);
        let mut trainer = Self { recipe: *recipe, seed, steps, done: 0, units, learned, idle, threshold };

        // Like features add up, so the first output is far too large. One factor fits it to the target.
        let [x, y] = [x, y].map(|rows| rows.f_slice(0, 0, recipe.batch as i64, 1));
        let output = trainer.forward(&x?)?.2;
        let factor = output
            .f_mul(&y?)?
            .f_sum(None)?
            .f_div(&output.f_square()?.f_sum(None)?.f_clamp_min(1e-12)?)?
            .f_clamp(0.01, 1.0)?
            .f_sqrt()?;
        for learned in [0, 2] {
            trainer.learned[learned].weights = trainer.learned[learned].weights.f_mul(&factor)?;
        }
        Ok(trainer)
    }

    /// The steps taken.
    pub fn steps_done(&self) -> usize {
        self.done
    }

    /// Takes one step, and returns the share of this batch's variance that was left unexplained.
    pub fn step(&mut self, x: &Tensor, y: &Tensor) -> Result<f64, Error> {
        let _no_gradients = tch::no_grad_guard();
        let x = self.units[0].apply(x)?;
        let (entries, indptr, mut output) = self.forward(&x)?;
        let error = output.f_sub_(&self.units[1].apply(y)?)?;
        let decoder = &self.learned[2].weights;
        let slopes = Tensor::f_internal_embedding_bag_per_sample_weights_backward(
            &error,
            decoder,
            &entries.columns,
            &indptr,
            &entries.rows,
            0,
            -1,
        )?;

        let progress = self.done as f64 / self.steps.max(1) as f64;
        let shape = ((self.done + 1) as f64 / (WARM_UP * self.steps as f64))
            .min((1.0 - progress) / COOL_DOWN)
            .clamp(1e-6, 1.0);
        let step = Step { rate: self.recipe.learning_rate * shape, number: self.done as i32 + 1 };
        let firings = self.update(&x, &error, &entries, &slopes, step)?;

        self.idle = self.idle.f_add_scalar(1.0)?.f_masked_fill(&firings.f_gt(0)?, 0.0)?;
        if entries.values.numel() > 0 {
            // Weighted to the last twentieth of the run, when the weights have settled.
            let weight = (20.0 / self.steps as f64).max(1.0 / (self.done + 1) as f64).min(1.0);
            self.threshold = self.threshold.f_lerp(&entries.values.f_min()?, weight)?;
        }
        if progress < 1.0 - COOL_DOWN {
            self.restart_dead(&x, &error)?;
        }
        self.done += 1;
        Ok(lengths(&error)?.f_square()?.f_mean(None)?.f_double_value(&[])?)
    }

    /// The active features row by row, the rows' bounds among them, and the output.
    fn forward(&self, x: &Tensor) -> Result<(Entries, Tensor, Tensor), Error> {
        let [encoder, bias, decoder, decoder_bias] =
            self.learned.each_ref().map(|learned| learned.weights.shallow_clone());
        let k = self.recipe.k as i64;
        let entries = match self.recipe.architecture {
            Architecture::TopK => Encoder {
                weights: Matrix::new(encoder)?,
                bias,
                rule: Rule::TopK { k, relu: true, scale: None },
            }
            .encode(x)?,
            Architecture::BatchTopK => {
                let entries = Encoder { weights: Matrix::new(encoder)?, bias, rule: Rule::BatchTopK { k } }
                    .encode(x)?;
                entries.pick(&entries.rows.f_argsort_stable(true, 0, false)?)?
            }
        };
        let indptr = bounds(&entries.rows, x.size2()?.0)?;
        let output =
            weighted_sums(&decoder, &indptr, &entries.columns, &entries.values)?.f_add_(&decoder_bias)?;
        Ok((entries, indptr, output))
    }

    /// `slopes` is the loss's derivative by each active value. Returns how often each feature fired.
    fn update(
        &self,
        x: &Tensor,
        error: &Tensor,
        entries: &Entries,
        slopes: &Tensor,
        step: Step,
    ) -> Result<Tensor, Error> {
        let [encoder, encoder_bias, decoder, decoder_bias] = &self.learned;
        let (features, (rows, width)) = (self.recipe.features as i64, x.size2()?);
        let order = entries.columns.f_argsort_stable(true, 0, false)?;
        let (by_feature, slopes, indptr) =
            (entries.pick(&order)?, slopes.f_index_select(0, &order)?, bounds(&entries.columns, features)?);

        let block = if x.device().is_cuda() { features } else { (CPU_WEIGHTS_PER_BLOCK / width).max(1) };
        for first in (0..features).step_by(block as usize) {
            let ends = indptr.f_slice(0, first, first + block + 1, 1)?;
            let (start, end) = (ends.f_int64_value(&[0])?, ends.f_int64_value(&[-1])?);
            let (ends, part) = (ends.f_sub_scalar(start)?, |all: &Tensor| all.f_slice(0, start, end, 1));
            decoder.update(
                first,
                weighted_sums(error, &ends, &part(&by_feature.rows)?, &part(&by_feature.values)?)?,
                step,
            )?;
            encoder.update(
                first,
                weighted_sums(x, &ends, &part(&by_feature.rows)?, &part(&slopes)?)?,
                step,
            )?;
        }
        let ones = Tensor::f_ones([rows, 1], (Kind::Float, x.device()))?;
        // A bias's step is a whole unit's worth, where a weight's is spread over the width.
        let gentle = Step { rate: step.rate / (width as f64).sqrt(), ..step };
        encoder_bias.update(
            0,
            weighted_sums(&ones, &indptr, &by_feature.rows, &slopes)?.f_view(-1)?,
            gentle,
        )?;
        decoder_bias.update(0, error.f_sum_dim_intlist(0, false, None)?, gentle)?;
        Ok(indptr.f_diff::<Tensor>(1, 0, None, None)?)
    }

    /// Points dead features at tokens drawn by their squared error, to write a little of what is missing there.
    fn restart_dead(&mut self, x: &Tensor, error: &Tensor) -> Result<(), Error> {
        let rows = x.size2()?.0;
        let dead = self
            .idle
            .f_ge(self.recipe.dead_after as f64 / rows as f64)?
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
        let [encoder, bias, decoder, _] = &mut self.learned;
        let typical =
            |learned: &Learned| -> Result<Tensor, Error> { Ok(lengths(&learned.weights)?.f_mean(None)?) };
        encoder.restart(&dead, &directions(&x.f_index_select(0, &chosen)?)?.f_mul(&typical(encoder)?)?)?;
        decoder.restart(
            &dead,
            &directions(&error.f_index_select(0, &chosen)?)?.f_mul(&typical(decoder)?.f_mul_scalar(-0.5)?)?,
        )?;
        bias.restart(&dead, &dead.f_zeros_like()?.f_to_kind(Kind::Float)?)?;
        self.idle = self.idle.f_index_fill(0, &dead, 0.0)?;
        Ok(())
    }

    /// The dictionary so far, in the units of the raw activations.
    pub fn parameters(&self) -> Result<Parameters, Error> {
        let ([encoder, bias, decoder, decoder_bias], [input, output]) =
            (self.learned.each_ref().map(|learned| &learned.weights), &self.units);
        let encoder = encoder.f_div(&input.size)?;
        Ok(Parameters {
            encoder_bias: bias.f_sub(&encoder.f_mv(&input.mean)?)?,
            encoder,
            decoder: decoder.f_mul(&output.size)?,
            decoder_bias: decoder_bias.f_mul(&output.size)?.f_add(&output.mean)?,
            sparsity: match self.recipe.architecture {
                Architecture::TopK => Sparsity::TopK(self.recipe.k),
                Architecture::BatchTopK => {
                    Sparsity::JumpRelu(self.threshold.f_expand_as(bias)?.f_contiguous()?)
                }
            },
        })
    }

    fn state(&self) -> impl Iterator<Item = &Tensor> {
        self.learned
            .iter()
            .flat_map(|learned| [&learned.weights, &learned.mean, &learned.square])
            .chain([&self.idle, &self.threshold])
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
