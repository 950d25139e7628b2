//! One block: a mixer that moves information between tokens, an MLP, and the norms and sums that wire them together.

use tch::{Kind, Tensor};

use super::attention::Attention;
use super::batch::{Batch, asked};
use super::delta::DeltaNet;
use super::feed::Feed;
use super::layers::{Norm, optional_norm};
use super::token_inputs::TokenInput;
use crate::checkpoint::{Weights, Widened};
use crate::config::{Mixing, Wiring};
use crate::{Config, Error, Family, Flow, Pass, Point, Site};

pub(super) struct Block {
    pub index: usize,
    pub mixer: Branch<Mixer>,
    pub mlp: Branch<Feed>,
    pub token_input: Option<TokenInput>,
    /// What the block's output is multiplied by.
    pub scale: Option<Tensor>,
}

pub(super) enum Mixer {
    Attention(Attention),
    Linear(DeltaNet),
}

/// A part that reads the residual stream, and whose output is added to it.
pub(super) struct Branch<Part> {
    pub before: Option<Norm>,
    pub part: Part,
    pub after: Option<Norm>,
}

impl<Part> Branch<Part> {
    fn input(&self, x: &Tensor, sites: [Site; 2], kind: Kind, pass: &mut Pass<'_>) -> Flow<Tensor> {
        self.before.as_ref().map_or(Ok(x.shallow_clone()), |norm| norm.show(x, sites, kind, pass))
    }
}

impl Block {
    pub(super) fn forward(
        &self,
        config: &Config,
        x: Tensor,
        batch: &Batch,
        pass: &mut Pass<'_>,
    ) -> Flow<Tensor> {
        let (Self { index, mixer, mlp, .. }, site, rules) =
            (self, |point| Site::Block(self.index, point), pass.rules);
        let kind = if let Mixer::Attention(own) = &mixer.part { own.query.kind } else { Kind::Float };
        let input = mixer.input(&x, [Point::AttnScale, Point::AttnNormalized].map(site), kind, pass)?;
        let asking = pass.narrow(*index)?.map(|rows| batch.asking(rows)).transpose()?;
        let output = match &mixer.part {
            Mixer::Attention(own) => own.forward(config, &input, batch, asking.as_ref(), pass)?,
            Mixer::Linear(own) => own.forward(&input, asking.as_ref(), pass)?,
        };
        let output = optional_norm(&mixer.after, pass.at(site(Point::RawAttnOut), output)?, rules)?;
        let before = asked(asking.as_ref(), &x)?;
        // The sums are f32, so the residual stream never rounds to the weights' precision.
        let mut x = before.f_add(&pass.at_unrounded(site(Point::AttnOut), output)?)?;
        if config.wiring != Wiring::Parallel {
            x = pass.at(site(Point::ResidMid), x)?;
        }

        let residual = pass.at(
            site(Point::MlpIn),
            if config.wiring == Wiring::Parallel { before } else { x.shallow_clone() },
        )?;
        let kind = match &mlp.part {
            Feed::Dense(own) if !pass.wants(site(Point::RawMlpIn)) => own.gate.kind,
            _ => Kind::Float,
        };
        let input = mlp.input(&residual, [Point::Scale, Point::Normalized].map(site), kind, pass)?;
        let input = pass.at(site(Point::RawMlpIn), input)?;
        let output = optional_norm(&mlp.after, mlp.part.forward(*index, &input, &residual, pass)?, rules)?;
        x = x.f_add(&pass.at_unrounded(site(Point::MlpOut), output)?)?;

        if let Some(own) = &self.token_input {
            x = x.f_add(&own.forward(
                &x,
                &asked(asking.as_ref(), &TokenInput::carried(*index, pass)?)?,
                rules,
            )?)?;
        }
        pass.at(site(Point::ResidPost), self.scale.iter().try_fold(x, |x, scale| x.f_mul(scale))?)
    }

    pub(super) fn load(config: &Config, weights: &dyn Weights, index: usize) -> Result<Self, Error> {
        // After the first block, prompts that end alike differ by about as much as bf16 rounds. That block is the
        // baseline of a study's gate, so it computes in f32 whatever the precision.
        let weights = if index == 0 { &Widened(weights) } else { weights };
        let list = if config.family == Family::Gpt2 { "h" } else { "layers" };
        let prefix = format!("{list}.{index}");
        // `post_attention_layernorm` is the norm of attention's output where that has one, and else that of the MLP's input.
        let [first, between] = ["input_layernorm", "post_attention_layernorm"].map(Some);
        let [before_mixer, after_mixer, before_mlp, after_mlp] = match config.wiring {
            _ if config.family == Family::Gpt2 => [Some("ln_1"), None, Some("ln_2"), None],
            Wiring::Before | Wiring::Parallel => [first, None, between, None],
            Wiring::After => [None, between, None, Some("post_feedforward_layernorm")],
            Wiring::Around => {
                [first, between, Some("pre_feedforward_layernorm"), Some("post_feedforward_layernorm")]
            }
        };
        let norm = |name: Option<&str>| {
            name.map(|name| Norm::load(config, weights, &format!("{prefix}.{name}"), config.width))
                .transpose()
        };
        let mixer = match config.layers[index].mixer {
            Mixing::Attention(own) => {
                Mixer::Attention(Attention::load(config, own, weights, &prefix, index)?)
            }
            Mixing::Linear(own) => Mixer::Linear(DeltaNet::load(config, own, weights, &prefix, index)?),
        };
        let scale =
            config.scales_blocks.then(|| Widened(weights).get(&format!("{prefix}.layer_scalar"), &[1]));
        Ok(Self {
            index,
            mixer: Branch { before: norm(before_mixer)?, part: mixer, after: norm(after_mixer)? },
            mlp: Branch {
                before: norm(before_mlp)?,
                part: Feed::load(config, &config.layers[index], weights, &prefix)?,
                after: norm(after_mlp)?,
            },
            token_input: config
                .token_inputs
                .map(|own| TokenInput::load(config, own, weights, &prefix))
                .transpose()?,
            scale: scale.transpose()?,
        })
    }
}
