//! The weights under TransformerLens's names and in its shapes, with nothing folded or centred.

use std::collections::BTreeMap;

use tch::{Tensor, kind};

use super::Decoder;
use super::attention::Attention;
use super::block::{Block, Mixer};
use super::delta::DeltaNet;
use super::experts::Experts;
use super::feed::Feed;
use super::layers::{Linear, Norm};
use super::mlp::Mlp;
use super::tables::{Embedding, Head};
use crate::checkpoint::Weights;
use crate::{Config, Error};

/// Weights by name. `prefix` stands before the names of those that are added.
#[derive(Default)]
struct Named {
    all: BTreeMap<String, Tensor>,
    prefix: String,
}

/// Hands out tensors of the right shapes that take no memory.
struct Hollow;

impl Weights for Hollow {
    fn get(&self, _name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        Ok(Tensor::f_zeros([1], kind::FLOAT_CPU)?.f_expand(shape, false)?)
    }

    fn has(&self, _name: &str) -> bool {
        false
    }
}

impl Decoder {
    pub(super) fn named_shapes(&self) -> Result<BTreeMap<String, Vec<i64>>, Error> {
        let (embedding, mut named) = (Embedding::load(&self.config, &Hollow, true)?, Named::default());
        named.outside_blocks(
            &self.config,
            (&embedding, &Head::load(&self.config, &Hollow, &embedding)?),
            &Hollow,
            |_| true,
        )?;
        let sizes = |named: Named| named.all.into_iter().map(|(name, weight)| (name, weight.size()));
        let mut shapes: BTreeMap<_, _> = sizes(named).collect();
        for index in 0..self.config.blocks() {
            shapes.extend(sizes(Named::of_block(&Block::load(&self.config, &Hollow, index)?)?));
        }
        Ok(shapes)
    }

    pub(super) fn named(&self, name: &str) -> Result<Option<Tensor>, Error> {
        let block = name.strip_prefix("blocks.").and_then(|rest| rest.split('.').next()?.parse().ok());
        let mut named = Named::default();
        match block.filter(|&block| block < self.config.blocks()) {
            Some(block) => named = Named::of_block(&*self.block(block)?)?,
            None => named.outside_blocks(
                &self.config,
                (&*self.embedding()?, &*self.head()?),
                self.weights(),
                |own| own == name,
            )?,
        }
        Ok(named.all.remove(name))
    }
}

impl Named {
    /// The tables are large and may not be held, so only those that are wanted are read.
    fn outside_blocks(
        &mut self,
        config: &Config,
        (embedding, head): (&Embedding, &Head),
        weights: &dyn Weights,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        let tables = [
            ("W_E", Some(&embedding.tokens)),
            ("W_pos", embedding.positions.as_ref()),
            ("token_input.W_E", embedding.inputs.as_ref().map(|own| &own.table)),
            ("W_U", config.has_head.then_some(&head.output)),
        ];
        for (name, table) in
            tables.into_iter().filter_map(|(name, table)| Some((name, table.filter(|_| is_wanted(name))?)))
        {
            let whole = table.whole(weights)?;
            self.add(name, &if name == "W_U" { whole.f_tr()? } else { whole });
        }
        if let Some(own) = &embedding.inputs {
            self.map("token_input", "in", &own.projection)?;
            self.norm("token_input.norm", &own.norm);
        }
        self.norm("ln_final", &head.norm);
        Ok(())
    }

    fn of_block(Block { index, mixer, mlp, token_input, scale }: &Block) -> Result<Self, Error> {
        let mut named = Self { prefix: format!("blocks.{index}."), ..Self::default() };
        match &mixer.part {
            Mixer::Attention(own) => named.attention(own)?,
            Mixer::Linear(own) => named.delta_net(own)?,
        }
        match &mlp.part {
            Feed::Dense(own) => named.mlp("mlp", own)?,
            Feed::Routed { experts, shared } => {
                named.experts(experts)?;
                if let Some((own, gate)) = shared {
                    named.mlp("mlp.shared", own)?;
                    named.map("mlp.shared", "router", gate)?;
                }
            }
            Feed::Beside { mlp, experts, norms } => {
                named.mlp("mlp", mlp)?;
                named.experts(experts)?;
                named.norm("mlp.router_norm", &norms.before_router);
                named.norm("mlp.experts_norm", &norms.before_experts);
                named.norm("mlp.norm_post", &norms.after_mlp);
                named.norm("mlp.experts_norm_post", &norms.after_experts);
            }
        }
        for (name, norm) in [
            ("ln1", &mixer.before),
            ("ln1_post", &mixer.after),
            ("ln2", &mlp.before),
            ("ln2_post", &mlp.after),
        ] {
            norm.iter().for_each(|norm| named.norm(name, norm));
        }
        if let Some(own) = token_input {
            named.map("token_input", "gate", &own.gate)?;
            named.map("token_input", "out", &own.output)?;
            named.norm("token_input.norm", &own.norm);
        }
        scale.iter().for_each(|scale| named.add("scale", scale));
        Ok(named)
    }

    fn attention(&mut self, own: &Attention) -> Result<(), Error> {
        let by_head = |x: &Tensor| x.f_unflatten(0, [-1, own.own.head_width as i64]);
        for (letter, map) in [
            ("Q", Some(&own.query)),
            ("K", own.key.as_ref()),
            ("V", own.value.as_ref()),
            ("gate", own.gate.as_ref()),
        ] {
            let Some(Linear { weight, bias, .. }) = map else { continue };
            self.add(&format!("attn.W_{letter}"), &by_head(weight)?.f_transpose(1, 2)?);
            bias.as_ref()
                .map(by_head)
                .transpose()?
                .iter()
                .for_each(|bias| self.add(&format!("attn.b_{letter}"), bias));
        }
        for (name, norm) in [("attn.q_norm", &own.query_norm), ("attn.k_norm", &own.key_norm)] {
            norm.iter().for_each(|norm| self.norm(name, norm));
        }
        self.output(&own.output, own.own.head_width)
    }

    fn delta_net(&mut self, own: &DeltaNet) -> Result<(), Error> {
        for (name, map) in
            [("QKV", &own.input), ("gate", &own.gate), ("beta", &own.strength), ("dt", &own.time)]
        {
            self.map("attn", name, map)?;
        }
        self.add("attn.W_conv", &own.convolution);
        self.add("attn.A_log", &own.log_rate);
        self.norm("attn.norm", &own.norm);
        self.output(&own.output, own.own.value_width)
    }

    fn output(&mut self, map: &Linear, head_width: usize) -> Result<(), Error> {
        self.map("attn", "O", map)?;
        self.add("attn.W_O", &map.weight.f_tr()?.f_unflatten(0, [-1, head_width as i64])?);
        Ok(())
    }

    fn experts(&mut self, own: &Experts) -> Result<(), Error> {
        own.scales.iter().for_each(|scales| self.add("mlp.expert_scales", scales));
        self.map("mlp", "router", &own.router)?;
        own.each
            .iter()
            .enumerate()
            .try_for_each(|(at, expert)| self.mlp(&format!("mlp.experts.{at}"), expert))
    }

    fn mlp(&mut self, part: &str, own: &Mlp) -> Result<(), Error> {
        self.map(part, if own.up.is_some() { "gate" } else { "in" }, &own.gate)?;
        own.up.iter().try_for_each(|up| self.map(part, "in", up))?;
        self.map(part, "out", &own.down)
    }

    /// As `[in, out]`.
    fn map(&mut self, part: &str, name: &str, map: &Linear) -> Result<(), Error> {
        self.add(&format!("{part}.W_{name}"), &map.weight.f_tr()?);
        map.bias.iter().for_each(|bias| self.add(&format!("{part}.b_{name}"), bias));
        Ok(())
    }

    fn norm(&mut self, name: &str, norm: &Norm) {
        norm.gain.iter().for_each(|gain| self.add(&format!("{name}.w"), gain));
        norm.bias.iter().for_each(|bias| self.add(&format!("{name}.b"), bias));
    }

    fn add(&mut self, name: &str, weight: &Tensor) {
        self.all.insert(format!("{}{name}", self.prefix), weight.shallow_clone());
    }
}
