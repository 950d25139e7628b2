//! The mixer of a transformer's block: its projections, and the sites between them.

use tch::{Kind, Tensor};

use super::batch::{Asking, Batch, asked};
use super::heads::Heads;
use super::kept::Carried;
use super::layers::{Linear, Norm, optional_norm};
use crate::checkpoint::Weights;
use crate::config::{Attending, HeadNorms, KeySource};
use crate::{Config, Error, Family, Flow, Pass, Point, Rules, Site};

pub(super) struct Attention {
    block: usize,
    pub own: Attending,
    pub query: Linear,
    /// Absent in a block that borrows its keys.
    pub key: Option<Linear>,
    /// Absent also where the keys serve as values.
    pub value: Option<Linear>,
    /// Its sigmoid multiplies the heads' outputs.
    pub gate: Option<Linear>,
    pub output: Linear,
    pub query_norm: Option<Norm>,
    pub key_norm: Option<Norm>,
    value_norm: Option<Norm>,
}

impl Attention {
    pub(super) fn forward(
        &self,
        config: &Config,
        x: &Tensor,
        batch: &Batch,
        asking: Option<&Asking>,
        pass: &mut Pass<'_>,
    ) -> Flow<Tensor> {
        let site = |point| Site::Block(self.block, point);
        let x = self.query.narrowed(x)?;
        let asked = asked(asking, &x)?;
        let borrowed = match self.own.source {
            KeySource::Block(lender) => Some(
                [Carried::Keys(lender), Carried::Values(lender)]
                    .map(|own| pass.carried[&own].shallow_clone()),
            ),
            _ => None,
        };
        let rotation = batch.rotation(&self.own)?;
        let turns =
            [asking.zip(rotation.as_ref()).map(|(asking, all)| all.select(&asking.rows)).transpose()?, None];
        let turns = turns.each_ref().map(|own| own.as_ref().or(rotation.as_deref()));
        let mut heads =
            self.project(config, [&asked, &x], borrowed, turns, |point, x| pass.at(site(point), x))?;
        if let Some(earlier) = pass.earlier.as_mut().filter(|_| self.key.is_some()) {
            [heads.keys, heads.values] = earlier.extend(self.block, [heads.keys, heads.values])?;
        }
        if config.lends_keys(self.block) {
            pass.carried.insert(Carried::Keys(self.block), heads.keys.shallow_clone());
            pass.carried.insert(Carried::Values(self.block), heads.values.shallow_clone());
        }
        let mut z = match pass.wants(site(Point::Scores)) || pass.wants(site(Point::Pattern)) {
            true => heads.mix_with_patterns(self.block, pass)?,
            false => heads.mix(&*batch.plan([config.heads, self.own.kv_heads], asking)?)?,
        };
        drop(heads);
        if let Some(gate) = &self.gate {
            z = z.f_mul(&gate.apply(&asked)?.f_sigmoid()?)?;
        }
        join_heads(&self.output, z, config.heads, self.block, pass)
    }

    /// The queries of the first of `inputs`, and the keys and values of the second unless they are `borrowed`. Each has its
    /// own rotation. `show` sees each site.
    pub(super) fn project<'a, E: From<Error> + From<tch::TchError>>(
        &self,
        config: &'a Config,
        [asked, all]: [&Tensor; 2],
        borrowed: Option<[Tensor; 2]>,
        [turn_queries, turn_keys]: [Option<&super::rotary::Rotation>; 2],
        mut show: impl FnMut(Point, Tensor) -> Result<Tensor, E>,
    ) -> Result<Heads<'a>, E> {
        let by_head = |x: Tensor| x.f_unflatten(1, [-1, self.own.head_width as i64]);
        // The R-lens leaves all of attention its true gradient.
        let normed = |norm: &Option<Norm>, x: Tensor| match config.head_norms {
            HeadNorms::AllHeads => Ok(by_head(optional_norm(norm, x, Rules::Gradient)?)?),
            _ => optional_norm(norm, by_head(x)?, Rules::Gradient),
        };
        let mut queries = normed(&self.query_norm, show(Point::Query, self.query.apply(asked)?)?)?;
        let [mut keys, values] = match (&self.key, borrowed) {
            (Some(key), _) => {
                let keys = show(Point::Key, key.apply(all)?)?;
                let values = show(
                    Point::Value,
                    self.value.as_ref().map_or(Ok(keys.shallow_clone()), |value| value.apply(all))?,
                )?;
                [normed(&self.key_norm, keys)?, normed(&self.value_norm, values)?]
            }
            (None, borrowed) => {
                borrowed.ok_or(Error::SiteNotShown { site: Site::Block(self.block, Point::Key) })?
            }
        };
        if let Some(rotation) = turn_queries {
            queries = by_head(show(
                Point::RotatedQuery,
                rotation.apply(&queries, self.query.kind)?.f_flatten(1, 2)?,
            )?)?;
        }
        if let Some(rotation) = turn_keys.filter(|_| self.key.is_some()) {
            keys =
                by_head(show(Point::RotatedKey, rotation.apply(&keys, self.query.kind)?.f_flatten(1, 2)?)?)?;
        }
        let [queries, keys, values] = [queries, keys, values].map(|x| self.query.narrowed(&x));
        Ok(Heads { config, window: self.own.window, queries: queries?, keys: keys?, values: values? })
    }

    pub(super) fn load(
        config: &Config,
        own: Attending,
        weights: &dyn Weights,
        prefix: &str,
        block: usize,
    ) -> Result<Self, Error> {
        let (width, heads, head_width) = (config.width, config.heads, own.head_width);
        let (query_width, kv_width) = (heads * head_width, own.kv_heads * head_width);
        let linear =
            |name: &str, shape, bias| Linear::load(weights, &format!("{prefix}.{name}"), shape, bias);
        let (query, gate, [key, value], output) = match config.family {
            Family::Gpt2 => {
                let [query, key, value] =
                    Linear::load_transposed(weights, &format!("{prefix}.attn.c_attn"), [width; 2])?;
                let [output] =
                    Linear::load_transposed(weights, &format!("{prefix}.attn.c_proj"), [width; 2])?;
                (query, None, [key, value].map(Some), output)
            }
            Family::GptNeoX => {
                let [query, key, value] =
                    linear("attention.query_key_value", [3 * width, width], config.qkv_bias)?
                        .parted(heads)?;
                (query, None, [key, value].map(Some), linear("attention.dense", [width; 2], config.out_bias)?)
            }
            _ => {
                let query = linear(
                    "self_attn.q_proj",
                    [query_width << usize::from(config.gates_heads), width],
                    config.qkv_bias,
                )?;
                let (query, gate) = if config.gates_heads {
                    query.parted(heads).map(|[query, gate]| (query, Some(gate)))?
                } else {
                    (query, None)
                };
                let map = |name, is_there: bool| {
                    is_there.then(|| linear(name, [kv_width, width], config.qkv_bias)).transpose()
                };
                let key = map("self_attn.k_proj", !matches!(own.source, KeySource::Block(_)))?;
                let value = map("self_attn.v_proj", own.source == KeySource::TwoMaps)?;
                (
                    query,
                    gate,
                    [key, value],
                    linear("self_attn.o_proj", [width, query_width], config.out_bias)?,
                )
            }
        };
        let norm = |name, all_heads| {
            let width = if config.head_norms == HeadNorms::AllHeads { all_heads } else { head_width };
            (config.head_norms != HeadNorms::None)
                .then(|| Norm::load(config, weights, &format!("{prefix}.self_attn.{name}_norm"), width))
        };
        let query_norm = norm("q", query_width).transpose()?;
        let key_norm = key.as_ref().and_then(|_| norm("k", kv_width)).transpose()?;
        let value_norm =
            (config.head_norms == HeadNorms::EachHeadAndValue).then(|| Norm::bare(config, head_width));
        Ok(Self { block, own, query, key, value, gate, output, query_norm, key_norm, value_norm })
    }
}

/// From the heads' outputs, side by side, to the mixer's own.
pub(super) fn join_heads(
    output: &Linear,
    z: Tensor,
    heads: usize,
    block: usize,
    pass: &mut Pass<'_>,
) -> Flow<Tensor> {
    let (z, site) = (pass.at(Site::Block(block, Point::Z), z)?, Site::Block(block, Point::HeadResult));
    if !pass.wants(site) {
        return Ok(output.apply(&z)?);
    }
    let by_head = |x: &Tensor| x.f_to_kind(Kind::Float)?.f_unflatten(1, [heads as i64, -1]);
    let results = Tensor::f_einsum("nhd,whd->nhw", &[by_head(&z)?, by_head(&output.weight)?], None::<i64>)?;
    let sum = by_head(&pass.at(site, results.f_flatten(1, 2)?)?)?.f_sum_dim_intlist(1, false, None)?;
    Ok(output.bias.iter().try_fold(sum, |sum, bias| sum.f_add(bias))?)
}
