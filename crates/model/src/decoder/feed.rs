//! What stands where a block has its MLP: one MLP, experts, or both.

use tch::{Kind, Tensor};

use super::experts::Experts;
use super::layers::{Linear, Norm};
use super::mlp::Mlp;
use crate::checkpoint::{Weights, Widened};
use crate::config::Layer;
use crate::{Config, Error, Flow, Pass, Point, Site};

pub(super) enum Feed {
    Dense(Mlp),
    /// Qwen3.5 has an expert that every token goes through, whose output the sigmoid of a gate multiplies.
    Routed {
        experts: Experts,
        shared: Option<(Mlp, Linear)>,
    },
    /// Gemma 4's experts stand beside its MLP, and read the residual through norms of their own.
    Beside {
        mlp: Mlp,
        experts: Experts,
        norms: Box<Norms>,
    },
}

pub(super) struct Norms {
    pub before_router: Norm,
    pub before_experts: Norm,
    pub after_mlp: Norm,
    pub after_experts: Norm,
}

impl Feed {
    /// `x` is `residual` after any norm.
    pub(super) fn forward(
        &self,
        block: usize,
        x: &Tensor,
        residual: &Tensor,
        pass: &mut Pass<'_>,
    ) -> Flow<Tensor> {
        let (site, rules) = (Site::Block(block, Point::RawMlpOut), pass.rules);
        let output = match self {
            Self::Dense(mlp) => mlp.forward(block, x, pass)?,
            Self::Routed { experts, shared: None } => experts.forward(block, x, x, pass)?,
            Self::Routed { experts, shared: Some((mlp, gate)) } => {
                let shared = mlp.apply(x, rules, |_, x| Ok::<_, Error>(x))?;
                experts.forward(block, x, x, pass)?.f_addcmul_(&shared, &gate.apply(x)?.f_sigmoid()?)?
            }
            Self::Beside { mlp, experts, norms } => {
                let [routed, input] =
                    [&norms.before_router, &norms.before_experts].map(|norm| norm.apply(residual, rules));
                let mixed =
                    norms.after_experts.apply(&experts.forward(block, &routed?, &input?, pass)?, rules)?;
                let own = mlp.forward(block, x, pass)?.f_to_kind(Kind::Float)?;
                return Ok(norms.after_mlp.apply(&pass.at(site, own)?, rules)?.f_add(&mixed)?);
            }
        };
        pass.at_unrounded(site, output)
    }

    pub(super) fn load(
        config: &Config,
        layer: &Layer,
        weights: &dyn Weights,
        block: &str,
    ) -> Result<Self, Error> {
        let (name, wide, width) = (|part: &str| format!("{block}.{part}"), Widened(weights), config.width);
        let Some(routing) = layer.experts else {
            return Ok(Self::Dense(Mlp::load(config, weights, block, layer.neurons)?));
        };
        if !config.shows_neurons(layer) {
            let shared = || {
                let mlp = Mlp::load_gated(config, weights, &name("mlp.shared_expert"), layer.neurons)?;
                Ok::<_, Error>((
                    mlp,
                    Linear::load(&wide, &name("mlp.shared_expert_gate"), [1, width], false)?,
                ))
            };
            let experts = Experts::load(config, routing, weights, [&name("mlp.experts"), &name("mlp.gate")])?;
            return Ok(Self::Routed { experts, shared: (layer.neurons > 0).then(shared).transpose()? });
        }
        let mut experts = Experts::load(config, routing, weights, [&name("experts"), &name("router.proj")])?;
        experts.scales = Some(wide.get(&name("router.per_expert_scale"), &[routing.experts as i64])?);
        let gain = wide.get(&name("router.scale"), &[width as i64])?.f_div_scalar((width as f64).sqrt())?;
        let norm = |part| Norm::load(config, weights, &name(part), width);
        let norms = Norms {
            before_router: Norm::bare(config, width).with_gain(gain),
            before_experts: norm("pre_feedforward_layernorm_2")?,
            after_mlp: norm("post_feedforward_layernorm_1")?,
            after_experts: norm("post_feedforward_layernorm_2")?,
        };
        Ok(Self::Beside {
            mlp: Mlp::load(config, weights, block, layer.neurons)?,
            experts,
            norms: norms.into(),
        })
    }
}
