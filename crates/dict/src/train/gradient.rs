//! Each architecture's output and the gradient of its loss, written out over the active features alone.
//!
//! The loss is half the squared error plus, for the last three, a penalty:
//!
//! | | Penalised |
//! |---|---|
//! | Standard | Each value times its decoder's length |
//! | Gated | The gates' values likewise. The gates' own reconstruction adds a second squared error |
//! | JumpReLU | The number of active features. Thresholds learn through a box around each |

use dissensus_tensor::{Matrix, weighted_sums};
use tch::{Kind, Tensor};

use super::lengths;
use crate::encoder::{Encoder, Rule};
use crate::features::{Entries, bounds};
use crate::{Architecture, Error, Recipe};

/// Where each part lies in a list of weights. All but the decoder's bias have a row for each feature.
pub(super) const ENCODER: usize = 0;
pub(super) const BIAS: usize = 1;
pub(super) const DECODER: usize = 2;
pub(super) const DECODER_BIAS: usize = 3;
/// The logarithm of JumpReLU's threshold, or of a gated magnitude's scale.
pub(super) const LOGARITHM: usize = 4;
pub(super) const MAGNITUDE_BIAS: usize = 5;

/// The box around a threshold reaches this share of it either way.
pub(super) const BOX: f64 = 0.15;

/// One batch through a dictionary.
pub(super) struct Pass<'a> {
    architecture: Architecture,
    weights: &'a [Tensor],
    /// Row by row, the features that have a gradient, with their input's product plus their bias.
    pub entries: Entries,
    indptr: Tensor,
    /// What each of those writes; zero for one that is shut.
    pub values: Tensor,
}

/// The loss's derivatives, in factors that are multiplied out one block of features at a time.
pub(super) struct Gradient {
    /// Errors, `[rows, width]`, each with the entries' values that made it. The first is the output's.
    pub errors: Vec<(Tensor, Tensor)>,
    /// By each entry's product.
    pub slopes: Tensor,
    /// The multiple of each decoder row that the penalty adds to its gradient.
    pub shrink: Option<Tensor>,
    /// For weights with one value for each feature: their place, and each entry's part of the derivative.
    pub vectors: Vec<(usize, Tensor)>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(recipe: &Recipe, weights: &'a [Tensor], x: &Tensor) -> Result<Self, Error> {
        let (architecture, k, bias) = (recipe.architecture, recipe.k as i64, weights[BIAS].shallow_clone());
        let (rule, bias) = match architecture {
            Architecture::TopK => (Rule::TopK { k, relu: true, scale: None }, bias),
            Architecture::BatchTopK => (Rule::BatchTopK { k }, bias),
            Architecture::Standard | Architecture::Gated => {
                (Rule::Positive { scale: None, offset: None }, bias)
            }
            Architecture::JumpRelu => {
                Rule::above(&weights[LOGARITHM].f_exp()?.f_mul_scalar(1.0 - BOX)?, &bias)?
            }
        };
        let mut entries =
            Encoder { weights: Matrix::new(weights[ENCODER].shallow_clone())?, bias, rule }.encode(x)?;
        if architecture != Architecture::TopK {
            entries = entries.pick(&entries.rows.f_argsort_stable(true, 0, false)?)?;
        }
        let (indptr, values) = (bounds(&entries.rows, x.size2()?.0)?, entries.values.shallow_clone());
        let mut pass = Self { architecture, weights, entries, indptr, values };
        pass.values = match architecture {
            Architecture::Gated => {
                pass.magnitudes()?.f_add(&pass.each(&weights[MAGNITUDE_BIAS])?)?.f_relu()?
            }
            Architecture::JumpRelu => pass.values.f_mul(&pass.values.f_gt_tensor(&pass.scales()?)?)?,
            _ => pass.values,
        };
        Ok(pass)
    }

    pub(super) fn output(&self) -> Result<Tensor, Error> {
        self.decode(&self.values)
    }

    /// Summed over the rows, whose targets are `y`.
    pub(super) fn gradient(&self, y: &Tensor, penalty: f64) -> Result<Gradient, Error> {
        let error = self.output()?.f_sub_(y)?;
        let by_value = self.along_decoder(&error)?;
        let mut gradient = Gradient {
            errors: vec![(error, self.values.shallow_clone())],
            slopes: by_value.shallow_clone(),
            shrink: None,
            vectors: Vec::new(),
        };
        let open = || self.values.f_gt(0.0);
        let by_bias = match self.architecture {
            Architecture::TopK | Architecture::BatchTopK => by_value,
            Architecture::Standard => {
                gradient.slopes = by_value.f_add(&self.penalise_size(penalty, &mut gradient.shrink)?)?;
                gradient.slopes.shallow_clone()
            }
            Architecture::Gated => {
                let gates = self.entries.values.shallow_clone();
                let error = self.decode(&gates)?.f_sub_(y)?;
                let by_gate =
                    self.along_decoder(&error)?.f_add(&self.penalise_size(penalty, &mut gradient.shrink)?)?;
                let by_magnitude = by_value.f_mul(&open()?)?;
                gradient.errors.push((error, gates));
                gradient.slopes = by_gate.f_addcmul(&by_magnitude, &self.scales()?)?;
                gradient.vectors = vec![
                    (LOGARITHM, by_magnitude.f_mul(&self.magnitudes()?)?),
                    (MAGNITUDE_BIAS, by_magnitude),
                ];
                by_gate
            }
            Architecture::JumpRelu => {
                let thresholds = self.scales()?;
                let in_box = self.entries.values.f_lt_tensor(&thresholds.f_mul_scalar(1.0 + BOX)?)?;
                let jump = by_value.f_mul(&thresholds)?.f_add_scalar(penalty)?;
                gradient.vectors = vec![(LOGARITHM, jump.f_mul(&in_box)?.f_div_scalar(-2.0 * BOX)?)];
                gradient.slopes = by_value.f_mul(&open()?)?;
                gradient.slopes.shallow_clone()
            }
        };
        gradient.vectors.push((BIAS, by_bias));
        Ok(gradient)
    }

    /// The penalty's derivative by each entry. Its derivative by the decoder goes to `shrink`.
    fn penalise_size(&self, penalty: f64, shrink: &mut Option<Tensor>) -> Result<Tensor, Error> {
        let lengths = lengths(&self.weights[DECODER])?;
        let totals = self.entries.columns.f_bincount(Some(&self.entries.values), lengths.size2()?.0)?;
        *shrink =
            Some(totals.f_to_kind(Kind::Float)?.f_unsqueeze(1)?.f_mul_scalar(penalty)?.f_div(&lengths)?);
        self.each(&lengths.f_view(-1)?.f_mul_scalar(penalty)?)
    }

    fn decode(&self, values: &Tensor) -> Result<Tensor, Error> {
        let mut sums = weighted_sums(&self.weights[DECODER], &self.indptr, &self.entries.columns, values)?;
        Ok(sums.f_add_(&self.weights[DECODER_BIAS])?)
    }

    /// Each entry's row of `error` times its row of the decoder.
    fn along_decoder(&self, error: &Tensor) -> Result<Tensor, Error> {
        let Entries { rows, columns, .. } = &self.entries;
        let decoder = &self.weights[DECODER];
        Ok(Tensor::f_internal_embedding_bag_per_sample_weights_backward(
            error,
            decoder,
            columns,
            &self.indptr,
            rows,
            0,
            -1,
        )?)
    }

    fn each(&self, by_feature: &Tensor) -> Result<Tensor, Error> {
        Ok(by_feature.f_index_select(0, &self.entries.columns)?)
    }

    fn scales(&self) -> Result<Tensor, Error> {
        self.each(&self.weights[LOGARITHM].f_exp()?)
    }

    /// A gated feature's magnitude before its bias.
    fn magnitudes(&self) -> Result<Tensor, Error> {
        Ok(self.entries.values.f_sub(&self.each(&self.weights[BIAS])?)?.f_mul(&self.scales()?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The losses as their papers write them, densely. A ramp across the box stands for a step's pseudo-derivative.
    fn loss(architecture: Architecture, w: &[Tensor], x: &Tensor, y: &Tensor, penalty: f64) -> Tensor {
        let product = x.matmul(&w[ENCODER].tr());
        let pre = &product + &w[BIAS];
        let error = |f: &Tensor| (f.matmul(&w[DECODER]) + &w[DECODER_BIAS] - y).square().sum(None) / 2.0;
        let size = (pre.relu() * w[DECODER].norm_scalaropt_dim(2.0, [1], false)).sum(None) * penalty;
        match architecture {
            Architecture::Standard => error(&pre.relu()) + size,
            Architecture::Gated => {
                let magnitudes = (product * w[LOGARITHM].exp() + &w[MAGNITUDE_BIAS]).relu();
                error(&(magnitudes * pre.gt(0.0))) + error(&pre.relu()) + size
            }
            _ => {
                let threshold = w[LOGARITHM].exp();
                let ramp = ((pre.detach() - &threshold) / (threshold.detach() * 2.0 * BOX)).clamp(-0.5, 0.5);
                let (open, soft) = (pre.gt_tensor(&threshold), &ramp - ramp.detach());
                error(&(&pre * open + threshold.detach() * &soft)) + soft.sum(None) * penalty
            }
        }
    }

    #[test]
    fn each_penalised_gradient_is_autograds() {
        let waves = |shape: &[i64], rate: f64| {
            (Tensor::arange(shape.iter().product::<i64>(), tch::kind::FLOAT_CPU).square() * rate)
                .sin()
                .view(shape)
        };
        let (x, y) = (waves(&[40, 5], 0.37), waves(&[40, 4], 0.91));
        for architecture in [Architecture::Standard, Architecture::Gated, Architecture::JumpRelu] {
            let shapes: [&[i64]; 6] = [&[7, 5], &[7], &[7, 4], &[4], &[7], &[7]];
            let weights: Vec<Tensor> =
                (1..).zip(shapes).map(|(n, shape)| waves(shape, 0.23 * f64::from(n))).collect();
            let pass = Pass::new(&Recipe { architecture, ..Recipe::default() }, &weights, &x).unwrap();
            let ours = pass.gradient(&y, 0.3).unwrap();
            let dense = |values: &Tensor| {
                Tensor::zeros([7, 40], tch::kind::FLOAT_CPU).index_put(
                    &[Some(&pass.entries.columns), Some(&pass.entries.rows)],
                    values,
                    false,
                )
            };
            let mut decoder =
                ours.shrink.map_or(weights[DECODER].zeros_like(), |shrink| shrink * &weights[DECODER]);
            ours.errors.iter().for_each(|(error, values)| decoder += dense(values).matmul(error));
            let mut found = vec![(ENCODER, dense(&ours.slopes).matmul(&x)), (DECODER, decoder)];
            found.extend(
                ours.vectors.iter().map(|(at, each)| (*at, dense(each).sum_dim_intlist(1, false, None))),
            );

            let leaves: Vec<Tensor> =
                weights.iter().map(|weight| weight.copy().set_requires_grad(true)).collect();
            loss(architecture, &leaves, &x, &y, 0.3).backward();
            for (at, ours) in found {
                assert!(ours.abs().max().double_value(&[]) > 0.1, "{architecture:?} {at}");
                assert!(ours.allclose(&leaves[at].grad(), 1e-4, 1e-3, false), "{architecture:?} {at}");
            }
        }
    }
}
