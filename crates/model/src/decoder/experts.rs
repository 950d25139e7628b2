//! A mixture of experts: small MLPs, of which a router chooses a few for each token.

use tch::{Device, Kind, Tensor};

use super::layers::Linear;
use super::mlp::Mlp;
use crate::checkpoint::{Weights, Widened};
use crate::config::Routing;
use crate::{Config, Error, Flow, Pass, Point, Rules, Site};

pub(super) struct Experts {
    routing: Routing,
    /// In f32, since rounding would tip its choices.
    pub router: Linear,
    /// What each expert's share is multiplied by.
    pub scales: Option<Tensor>,
    pub each: Vec<Mlp>,
}

impl Experts {
    /// The router reads `routed`, and the experts `x`. The result is f32.
    pub(super) fn forward(
        &self,
        block: usize,
        routed: &Tensor,
        x: &Tensor,
        pass: &mut Pass<'_>,
    ) -> Flow<Tensor> {
        let probabilities = self.router.apply(routed)?.f_softmax(1, None)?;
        let (_, best) = probabilities.f_topk(self.routing.chosen as i64, 1, true, false)?;
        let chosen = probabilities.f_zeros_like()?.f_scatter_value(1, &best, 1.0)?;
        let chosen = pass.at(Site::Block(block, Point::Experts), chosen)?;
        let mut shares = probabilities.f_mul(&chosen)?;
        if self.routing.normalizes {
            // An edit may leave a token no expert.
            shares = shares.f_div(
                &shares.f_sum_dim_intlist(1, true, None)?.f_clamp_min(f64::from(f32::MIN_POSITIVE))?,
            )?;
        }
        let shares = self.scales.iter().try_fold(shares, |shares, scales| shares.f_mul(scales))?;
        Ok(self.mix(x, &chosen, &shares)?)
    }

    /// `chosen` and `shares` are `[rows, experts]`.
    fn mix(&self, x: &Tensor, chosen: &Tensor, shares: &Tensor) -> Result<Tensor, Error> {
        // Sorted by expert, so that one transfer and one gather serve them all.
        let pairs = chosen.f_tr()?.f_nonzero()?;
        let (experts, rows) = (pairs.f_select(1, 0)?, pairs.f_select(1, 1)?);
        let counts = Vec::<i64>::try_from(
            experts.f_bincount(None::<Tensor>, self.each.len() as i64)?.f_to_device(Device::Cpu)?,
        )?;
        let shares =
            shares.f_index(&[Some(&rows), Some(&experts)])?.f_unsqueeze(1)?.f_split_with_sizes(&counts, 0)?;
        let rows = rows.f_split_with_sizes(&counts, 0)?;

        let (x, mut sum) =
            (self.each[0].gate.narrowed(x)?, Tensor::f_zeros(x.size(), (Kind::Float, x.device()))?);
        for at in (0..counts.len()).filter(|&at| counts[at] > 0) {
            // The R-lens leaves routed experts their true gradient.
            let output = self.each[at]
                .apply(&x.f_index_select(0, &rows[at])?, Rules::Gradient, |_, x| Ok::<_, Error>(x))?;
            sum = sum.f_index_add_(0, &rows[at], &output.f_mul(&shares[at])?)?;
        }
        Ok(sum)
    }

    /// Checkpoints have a folder of weights for each expert under `name`, or all of them stacked.
    pub(super) fn load(
        config: &Config,
        routing: Routing,
        weights: &dyn Weights,
        [name, router]: [&str; 2],
    ) -> Result<Self, Error> {
        let Routing { experts, neurons, .. } = routing;
        let each = if weights.has(&format!("{name}.0.gate_proj.weight")) {
            (0..experts)
                .map(|at| Mlp::load_gated(config, weights, &format!("{name}.{at}"), neurons))
                .collect::<Result<_, _>>()?
        } else {
            let stacked = |part: &str, rows: usize, columns: usize| {
                Ok::<_, Error>(
                    weights
                        .matrix(&format!("{name}.{part}"), &[experts, rows, columns].map(|size| size as i64))?
                        .f_unbind(0)?,
                )
            };
            let expert = |(both, down): (Tensor, Tensor)| {
                let [gate, up] = Linear { weight: both, bias: None, kind: weights.kind() }.parted(1)?;
                Ok(Mlp {
                    gate,
                    up: Some(up),
                    down: Linear { weight: down, bias: None, kind: weights.kind() },
                    activation: config.activation,
                })
            };
            let both = stacked("gate_up_proj", 2 * neurons, config.width)?.into_iter();
            both.zip(stacked("down_proj", config.width, neurons)?)
                .map(expert)
                .collect::<Result<_, Error>>()?
        };
        Ok(Self {
            routing,
            router: Linear::load(&Widened(weights), router, [experts, config.width], false)?,
            scales: None,
            each,
        })
    }
}
