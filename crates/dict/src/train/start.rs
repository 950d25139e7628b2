//! The units that a dictionary learns in, and its first weights.

use dissensus_tensor::linear;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use super::gradient::{BIAS, DECODER, ENCODER, LOGARITHM, MAGNITUDE_BIAS, Pass};
use super::{directions, lengths, shuffled};
use crate::{Architecture, Error, Recipe};

/// Centres rows, and gives them a mean squared length of 1.
pub(super) struct Units {
    pub mean: Tensor,
    pub size: Tensor,
}

impl Units {
    pub(super) fn of(x: &Tensor) -> Result<Self, Error> {
        let mean = x.f_mean_dim(0, false, None)?;
        Ok(Self { size: lengths(&x.f_sub(&mean)?)?.f_square()?.f_mean(None)?.f_sqrt()?, mean })
    }

    pub(super) fn apply(&self, x: &Tensor) -> Result<Tensor, Error> {
        Ok(x.f_sub(&self.mean)?.f_div_(&self.size)?)
    }
}

/// Each feature starts as one of the rows: it fires on that input and writes that target. Also
/// returns a penalty that is about right for `k` active features.
pub(super) fn weights(
    recipe: &Recipe,
    seed: u64,
    x: &Tensor,
    y: &Tensor,
) -> Result<(Vec<Tensor>, f64), Error> {
    let (features, options) = (recipe.features as i64, (Kind::Float, x.device()));
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let rows = shuffled(x.size2()?.0 as usize, &mut random).into_iter().cycle().take(recipe.features);
    let rows =
        Tensor::f_from_slice(&rows.map(|row| row as i64).collect::<Vec<_>>())?.f_to_device(x.device())?;
    // Noise parts the features that start on equal rows.
    let noise: Vec<f32> = (0..features * x.size2()?.1).map(|_| random.random_range(-1.0..1.0)).collect();
    let noise = directions(&Tensor::f_from_slice(&noise)?.f_view([features, -1])?.f_to_device(x.device())?)?
        .f_mul_scalar(0.3)?;
    let mut weights = vec![
        directions(&directions(&x.f_index_select(0, &rows)?)?.f_add(&noise)?)?,
        Tensor::f_zeros([features], options)?,
        directions(&y.f_index_select(0, &rows)?)?,
        Tensor::f_zeros([y.size2()?.1], options)?,
    ];

    let [x, y] = [x, y].map(|rows| rows.f_slice(0, 0, recipe.batch as i64, 1));
    let (x, y) = (x?, y?);
    let cut = if recipe.architecture.is_penalised() { cut(recipe, &weights[ENCODER], &x)? } else { 0.0 };
    let all = |value: f64| Tensor::f_full([features], value, options);
    match recipe.architecture {
        Architecture::TopK | Architecture::BatchTopK => {}
        Architecture::Standard => weights[BIAS] = all(-cut)?,
        Architecture::Gated => {
            weights[BIAS] = all(-cut)?;
            weights.extend([all(0.0)?, all(-cut)?]);
        }
        Architecture::JumpRelu => weights.push(all(cut.ln())?),
    }

    // Like features add up, so the first output is far too large. One factor fits it to the target.
    let output = Pass::new(recipe, &weights, &x)?.output()?;
    let fit = output.f_mul(&y)?.f_sum(None)?.f_div(&output.f_square()?.f_sum(None)?.f_clamp_min(1e-12)?)?;
    let factor = fit.f_clamp(0.01, 1.0)?.f_sqrt()?;
    for (_, weight) in
        weights.iter_mut().enumerate().filter(|(at, _)| [ENCODER, BIAS, DECODER, MAGNITUDE_BIAS].contains(at))
    {
        *weight = weight.f_mul(&factor)?;
    }
    if recipe.architecture == Architecture::JumpRelu {
        weights[LOGARITHM] = weights[LOGARITHM].f_add(&factor.f_log()?)?;
        return Ok((weights, (cut * factor.f_double_value(&[])?.powi(2)).powi(2) / 2.0));
    }
    Ok((weights, cut / 8.0))
}

/// The product that `k` features exceed for a row, on average.
fn cut(recipe: &Recipe, encoder: &Tensor, x: &Tensor) -> Result<f64, Error> {
    let x = x.f_slice(0, 0, ((1 << 24) / recipe.features as i64).max(1), 1)?;
    let best =
        linear(&x, encoder, None)?.f_view(-1)?.f_topk(recipe.k as i64 * x.size2()?.0, 0, true, false)?.0;
    Ok(best.f_min()?.f_double_value(&[])?.max(1e-3))
}
