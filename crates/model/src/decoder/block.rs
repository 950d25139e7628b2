//! One transformer block, with each of its sites written once for every family.

use dissensus_tensor::Placement;
use tch::{Device, Kind, Tensor};

use super::attention::Attention;
use super::layers::{Linear, Norm, activate, optional_norm};
use super::plan::Plan;
use super::rotary::Rotation;
use super::{Flow, Hooks, Packing, indices};
use crate::checkpoint::{Weights, Widened};
use crate::{Config, Error, Family, Point, Site};

/// The MLP's intermediates are a pass's widest, so a long prompt goes through it in parts of this many rows.
pub(crate) fn most_mlp_rows(device: Device) -> usize {
    if device.is_cuda() { 16_384 } else { 2_048 }
}

pub(super) struct Block {
    pub index: usize,
    pub attention_norm: Norm,
    /// Query, key, value and output.
    pub attention: [Linear; 4],
    pub query_norm: Option<Norm>,
    pub key_norm: Option<Norm>,
    pub attention_output_norm: Option<Norm>,
    pub mlp_norm: Norm,
    /// Feeds the activation function.
    pub gate: Linear,
    /// Multiplies the activations; GPT-2 has none.
    pub up: Option<Linear>,
    pub down: Linear,
    pub mlp_output_norm: Option<Norm>,
}

/// What every block needs to know of a batch. It holds no weights, so one block can serve many batches.
pub(super) struct Batch<'a> {
    pub packing: &'a Packing,
    plan: Plan,
    /// For blocks without a window, and with one.
    rotations: Vec<Rotation>,
}

/// The rows that a narrowed block carries on with.
pub(super) struct Queries {
    rows: Tensor,
    plan: Plan,
}

impl<'a> Batch<'a> {
    pub(super) fn new(config: &Config, packing: &'a Packing, placement: Placement) -> Result<Self, Error> {
        let rows: Vec<usize> = (0..packing.ids.len()).collect();
        let rotation = |&rope| Rotation::new(rope, config.head_width, &packing.positions, placement.device);
        let rotations = config.ropes.iter().flatten().map(rotation).collect::<Result<_, _>>()?;
        Ok(Self { packing, plan: Plan::new(config, packing, &rows, placement.device)?, rotations })
    }

    pub(super) fn rotation(&self, config: &Config, block: usize) -> Option<&Rotation> {
        let has_window = config.windows[block].is_some();
        self.rotations.get(usize::from(has_window)).filter(|_| !config.without_rope.contains(&block))
    }
}

impl Queries {
    pub(super) fn new(
        config: &Config,
        packing: &Packing,
        rows: &[usize],
        device: Device,
    ) -> Result<Self, Error> {
        Ok(Self {
            rows: indices(rows.iter().copied(), device)?,
            plan: Plan::new(config, packing, rows, device)?,
        })
    }
}

impl Block {
    pub(super) fn forward(
        &self,
        config: &Config,
        x: Tensor,
        batch: &Batch<'_>,
        narrowed: Option<&Queries>,
        hooks: &mut dyn Hooks,
    ) -> Flow<Tensor> {
        let mut attention = self.project(config, &x, batch, narrowed)?;
        [attention.keys, attention.values] =
            hooks.with_earlier(self.index, [attention.keys, attention.values])?;
        let (x, z) = match narrowed {
            Some(queries) => (x.f_index_select(0, &queries.rows)?, attention.mix(&queries.plan)?),
            None if hooks.wants_patterns(self.index) => {
                (x, attention.mix_with_patterns(batch.packing, self.index, hooks)?)
            }
            None => (x, attention.mix(&batch.plan)?),
        };
        drop(attention);

        // Every site is f32, and so the residual stream never rounds to the weights' precision.
        let mut at = |point, x: Tensor| hooks.at(Site::Block(self.index, point), x.f_to_kind(Kind::Float)?);
        let attended = self.attention[3].apply(&at(Point::Z, z)?)?;
        let attended = at(Point::AttnOut, optional_norm(&self.attention_output_norm, attended)?)?;
        let x = at(Point::ResidMid, x.f_add(&attended)?)?;

        let input = at(Point::MlpIn, x.shallow_clone())?;
        let input = at(Point::Normalized, self.mlp_norm.normalize(&input)?)?;
        let input = at(Point::RawMlpIn, self.mlp_norm.apply_gain(&input)?)?;
        let output = at(Point::RawMlpOut, self.mlp(config, &self.gate.narrowed(&input)?)?)?;
        let output = at(Point::MlpOut, optional_norm(&self.mlp_output_norm, output)?)?;
        at(Point::ResidPost, x.f_add(&output)?)
    }

    pub(super) fn project<'a>(
        &self,
        config: &'a Config,
        x: &Tensor,
        batch: &Batch<'_>,
        narrowed: Option<&Queries>,
    ) -> Result<Attention<'a>, Error> {
        let window = config.windows[self.index];
        let heads = |map: &Linear, x: &Tensor| -> Result<Tensor, Error> {
            Ok(map.apply(x)?.f_view([x.size2()?.0, -1, config.head_width as i64])?)
        };
        let [query, key, value, _] = &self.attention;
        let input = query.narrowed(&self.attention_norm.apply(x)?)?;
        let asking = narrowed.map(|queries| input.f_index_select(0, &queries.rows)).transpose()?;
        let mut queries = optional_norm(&self.query_norm, heads(query, asking.as_ref().unwrap_or(&input))?)?;
        let mut keys = optional_norm(&self.key_norm, heads(key, &input)?)?;
        if let Some(rotation) = batch.rotation(config, self.index) {
            let selected = narrowed.map(|queries| rotation.select(&queries.rows)).transpose()?;
            queries = selected.as_ref().unwrap_or(rotation).apply(&queries)?;
            keys = rotation.apply(&keys)?;
        }
        let (queries, keys) = (query.narrowed(&queries)?, key.narrowed(&keys)?);
        Ok(Attention { config, window, queries, keys, values: heads(value, &input)? })
    }

    /// Works in place on its own intermediates, which no site shows.
    fn mlp(&self, config: &Config, x: &Tensor) -> Result<Tensor, Error> {
        let most = most_mlp_rows(x.device()) as i64;
        if x.size2()?.0 > most {
            let parts = x.f_split(most, 0)?.into_iter().map(|part| self.mlp(config, &part));
            return Ok(Tensor::f_cat(&parts.collect::<Result<Vec<_>, _>>()?, 0)?);
        }
        let mut hidden = activate(config.activation, self.gate.apply(x)?)?;
        if let Some(up) = &self.up {
            hidden = hidden.f_mul_(&up.apply(x)?)?;
        }
        self.down.apply(&hidden)
    }

    pub(super) fn load(config: &Config, weights: &dyn Weights, index: usize) -> Result<Self, Error> {
        // After the first block, prompts that end alike differ by about as much as bf16 rounds. That block is the
        // baseline of a study's gate, so it computes in f32 whatever the precision.
        let weights = if index == 0 { &Widened(weights) } else { weights };
        if config.family == Family::Gpt2 {
            return Self::load_gpt2(config, weights, index);
        }
        let Config { width, mlp_width, head_width, .. } = *config;
        let (query_width, kv_width) = (config.heads * head_width, config.kv_heads * head_width);
        let linear = |name: &str, shape, bias| {
            Linear::load(weights, &format!("layers.{index}.{name}_proj"), shape, bias)
        };
        let norm = |name: &str, width| Norm::load(config, weights, &format!("layers.{index}.{name}"), width);
        let norm_if = |present: bool, name, width| present.then(|| norm(name, width)).transpose();
        Ok(Self {
            index,
            attention_norm: norm("input_layernorm", width)?,
            attention: [
                linear("self_attn.q", [query_width, width], config.qkv_bias)?,
                linear("self_attn.k", [kv_width, width], config.qkv_bias)?,
                linear("self_attn.v", [kv_width, width], config.qkv_bias)?,
                linear("self_attn.o", [width, query_width], config.out_bias)?,
            ],
            query_norm: norm_if(config.query_key_norms, "self_attn.q_norm", head_width)?,
            key_norm: norm_if(config.query_key_norms, "self_attn.k_norm", head_width)?,
            // One name, two places: after attention in Gemma, and before the MLP elsewhere.
            attention_output_norm: norm_if(config.output_norms, "post_attention_layernorm", width)?,
            mlp_norm: norm(
                if config.output_norms { "pre_feedforward_layernorm" } else { "post_attention_layernorm" },
                width,
            )?,
            gate: linear("mlp.gate", [mlp_width, width], config.mlp_bias)?,
            up: Some(linear("mlp.up", [mlp_width, width], config.mlp_bias)?),
            down: linear("mlp.down", [width, mlp_width], config.mlp_bias)?,
            mlp_output_norm: norm_if(config.output_norms, "post_feedforward_layernorm", width)?,
        })
    }

    fn load_gpt2(config: &Config, weights: &dyn Weights, index: usize) -> Result<Self, Error> {
        let Config { width, mlp_width, .. } = *config;
        let name = |part: &str| format!("h.{index}.{part}");
        let [query, key, value] = Linear::load_transposed(weights, &name("attn.c_attn"), [width, width])?;
        let [output] = Linear::load_transposed(weights, &name("attn.c_proj"), [width, width])?;
        let [gate] = Linear::load_transposed(weights, &name("mlp.c_fc"), [mlp_width, width])?;
        let [down] = Linear::load_transposed(weights, &name("mlp.c_proj"), [width, mlp_width])?;
        Ok(Self {
            index,
            attention_norm: Norm::load(config, weights, &name("ln_1"), width)?,
            attention: [query, key, value, output],
            query_norm: None,
            key_norm: None,
            attention_output_norm: None,
            mlp_norm: Norm::load(config, weights, &name("ln_2"), width)?,
            gate,
            up: None,
            down,
            mlp_output_norm: None,
        })
    }
}
