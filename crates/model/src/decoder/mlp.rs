//! A block's MLP, gated or plain.

use dissensus_tensor::{Gate, gated};
use tch::{Device, Tensor};

use super::layers::{Linear, activate};
use crate::checkpoint::Weights;
use crate::config::Activation;
use crate::{Config, Error, Family, Flow, Pass, Point, Rules, Site};

/// The MLP's intermediates are a pass's widest, so a long prompt goes through it in parts of this many rows.
pub(crate) fn most_mlp_rows(device: Device) -> usize {
    if device.is_cuda() { 16_384 } else { 2_048 }
}

pub(super) struct Mlp {
    /// Feeds the activation function.
    pub gate: Linear,
    /// Multiplies the activations; GPT-2 and GPT-NeoX have none.
    pub up: Option<Linear>,
    pub down: Linear,
    pub activation: Activation,
}

impl Mlp {
    pub(super) fn forward(&self, block: usize, x: &Tensor, pass: &mut Pass<'_>) -> Flow<Tensor> {
        let sites = [Point::NeuronsPre, Point::NeuronsLinear, Point::NeuronsPost]
            .map(|point| Site::Block(block, point));
        let (x, most) = (self.gate.narrowed(x)?, most_mlp_rows(x.device()) as i64);
        if x.size2()?.0 > most && !sites.iter().any(|&site| pass.wants(site)) {
            let parts = x.f_split(most, 0)?.into_iter().map(|part| self.forward(block, &part, pass));
            return Ok(Tensor::f_cat(&parts.collect::<Flow<Vec<_>>>()?, 0)?);
        }
        self.apply(&x, pass.rules, |point, x| {
            let site = Site::Block(block, point);
            // What follows works in place.
            if pass.wants(site) && point == Point::NeuronsPre {
                Ok(pass.at(site, x)?.copy())
            } else {
                pass.at(site, x)
            }
        })
    }

    /// `show` sees each site.
    pub(super) fn apply<E: From<Error> + From<tch::TchError>>(
        &self,
        x: &Tensor,
        rules: Rules,
        mut show: impl FnMut(Point, Tensor) -> Result<Tensor, E>,
    ) -> Result<Tensor, E> {
        let pre = show(Point::NeuronsPre, self.gate.apply(x)?)?;
        let up = self.up.as_ref().map(|up| show(Point::NeuronsLinear, up.apply(x)?)).transpose()?;
        let neurons = match (up, self.activation) {
            (None, activation) => activate(activation, pre, rules)?,
            (Some(up), activation) if !rules.is_gradient() => {
                let neurons = activate(activation, pre, rules)?.f_mul_(&up)?;
                neurons.f_lerp(&neurons.f_detach()?, 0.5)?
            }
            (Some(up), Activation::Silu) => gated(Gate::Silu, pre, &up).map_err(Error::from)?,
            (Some(up), Activation::GeluTanh) => gated(Gate::GeluTanh, pre, &up).map_err(Error::from)?,
            (Some(up), activation) => activate(activation, pre, rules)?.f_mul_(&up)?,
        };
        Ok(self.down.apply(&show(Point::NeuronsPost, neurons)?)?)
    }

    pub(super) fn load(
        config: &Config,
        weights: &dyn Weights,
        block: &str,
        neurons: usize,
    ) -> Result<Self, Error> {
        let (&Config { width, activation, .. }, name) = (config, |part: &str| format!("{block}.mlp.{part}"));
        let ([gate], [down]) = match config.family {
            Family::Gpt2 => (
                Linear::load_transposed(weights, &name("c_fc"), [neurons, width])?,
                Linear::load_transposed(weights, &name("c_proj"), [width, neurons])?,
            ),
            Family::GptNeoX => (
                [Linear::load(weights, &name("dense_h_to_4h"), [neurons, width], true)?],
                [Linear::load(weights, &name("dense_4h_to_h"), [width, neurons], true)?],
            ),
            _ => return Self::load_gated(config, weights, &format!("{block}.mlp"), neurons),
        };
        Ok(Self { gate, up: None, down, activation })
    }

    pub(super) fn load_gated(
        config: &Config,
        weights: &dyn Weights,
        name: &str,
        neurons: usize,
    ) -> Result<Self, Error> {
        let linear =
            |part, shape| Linear::load(weights, &format!("{name}.{part}_proj"), shape, config.mlp_bias);
        Ok(Self {
            gate: linear("gate", [neurons, config.width])?,
            up: Some(linear("up", [neurons, config.width])?),
            down: linear("down", [config.width, neurons])?,
            activation: config.activation,
        })
    }
}
