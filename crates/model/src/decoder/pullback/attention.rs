//! Attention's derivative, with all that does not depend on the cotangents worked out once.

use std::ops::Range;

use dissensus_tensor::linear;
use tch::{Kind, Tensor};

use super::norm::NormDerivative;
use crate::decoder::attention::Attention;
use crate::decoder::batch::Batch;
use crate::decoder::block::{Branch, Mixer};
use crate::decoder::layers::{Linear, optional_norm};
use crate::decoder::rotary::Rotation;
use crate::{Config, Error, Rules};

/// Below, `kept` counts the positions that have cotangents, and `group` the heads that share keys.
pub(super) struct Derivative {
    /// The residual stream after attention, at those positions.
    pub output: Tensor,
    after: NormDerivative,
    /// The output map, transposed.
    to_heads: Tensor,
    /// From a head's output to its query before any norm, `[heads, kept, head width, head width]`.
    to_query: Tensor,
    /// From a head's output to its scores, `[heads, kept, head width, kept]`.
    to_scores: Tensor,
    /// `[kv heads, group × kept, head width]`
    queries: Tensor,
    /// Transposed: `[kv heads, kept, group × kept]`.
    pattern: Tensor,
    unturn: Option<Rotation>,
    key_norm: NormDerivative,
    /// The query, key and value maps side by side, transposed.
    to_input: Tensor,
    before: NormDerivative,
}

impl Derivative {
    pub(super) fn at(
        mixer: &Branch<Mixer>,
        (part, [key, value]): (&Attention, [&Linear; 2]),
        config: &Config,
        rules: Rules,
        x: &Tensor,
        batch: &Batch,
        kept: Range<i64>,
    ) -> Result<Self, Error> {
        let (tokens, count, head_width) = (x.size2()?.0, kept.end - kept.start, part.own.head_width as i64);
        let (kv_heads, group) = (part.own.kv_heads as i64, (config.heads / part.own.kv_heads) as i64);
        let keep = |x: &Tensor, axis| x.f_narrow(axis, kept.start, count);
        let for_each_head = |x: &Tensor| x.f_transpose(0, 1)?.f_repeat_interleave_self_int(group, 0, None);

        let (input, rotation) =
            (optional_norm(&mixer.before, x.shallow_clone(), rules)?, batch.rotation(&part.own)?);
        let attention =
            part.project(config, [&input; 2], None, [rotation.as_deref(); 2], |_, x| Ok::<_, Error>(x))?;
        let queries = keep(&attention.queries, 0)?.f_transpose(0, 1)?.f_contiguous()?;
        let (keys, values) = (for_each_head(&attention.keys)?, for_each_head(&attention.values)?);
        let positions = Tensor::f_arange_start(kept.start, kept.end, (Kind::Int64, x.device()))?;
        let pattern =
            attention.pattern(&queries, &keys, &attention.visible(&positions.f_unsqueeze(1)?, 0..tokens)?)?;
        let pattern = pattern.f_to_kind(values.f_kind()?)?;
        let mixed = pattern.f_matmul(&values)?;

        // A score moves a head's output toward that key's value, in proportion to its weight.
        let mut slopes = pattern.f_mul_scalar(config.attention_scale)?;
        if let Some(cap) = config.attention_cap {
            let tanh = attention.scores(&queries, &keys)?.f_div_scalar(cap)?;
            slopes = slopes.f_sub(&slopes.f_mul(&tanh.f_square()?.f_to_kind(values.f_kind()?)?)?)?;
        }
        let toward =
            values.f_transpose(1, 2)?.f_contiguous()?.f_unsqueeze(1)?.f_sub(&mixed.f_unsqueeze(3)?)?;
        let to_scores = toward.f_contiguous()?.f_mul_(&slopes.f_unsqueeze(2)?)?;
        let to_query =
            to_scores.f_flatten(1, 2)?.f_matmul(&keys)?.f_view([-1, count, head_width, head_width])?;

        let (Attention { query, output, query_norm, key_norm, .. }, x) = (part, keep(x, 0)?);
        let unturn = rotation.map(|rotation| rotation.select(&positions)?.transposed()).transpose()?;
        let input = keep(&input, 0)?;
        let raw = |map: &Linear| -> Result<Tensor, Error> {
            Ok(map.apply(&input)?.f_view([count, -1, head_width])?.f_transpose(0, 1)?)
        };
        let query_norm = NormDerivative::at(query_norm.as_ref(), &raw(query)?, Rules::Gradient)?;
        let attended = output.apply(&mixed.f_transpose(0, 1)?.f_flatten(1, 2)?)?;
        Ok(Self {
            output: x.f_add(&optional_norm(&mixer.after, attended.shallow_clone(), rules)?)?,
            after: NormDerivative::at(mixer.after.as_ref(), &attended, rules)?,
            to_heads: output.matrix()?.f_tr()?.f_contiguous()?,
            to_query: query_norm.pull_back(turn(unturn.as_ref(), to_query)?)?,
            to_scores: keep(&to_scores, 3)?.f_contiguous()?,
            queries: queries.f_view([kv_heads, -1, head_width])?,
            pattern: keep(&pattern, 2)?
                .f_reshape([kv_heads, -1, count])?
                .f_transpose(1, 2)?
                .f_contiguous()?,
            unturn,
            key_norm: NormDerivative::at(key_norm.as_ref(), &raw(key)?, Rules::Gradient)?,
            to_input: Tensor::f_cat(&[query.matrix()?, key.matrix()?, value.matrix()?], 0)?
                .f_tr()?
                .f_contiguous()?,
            before: NormDerivative::at(mixer.before.as_ref(), &x, rules)?,
        })
    }

    pub(super) fn pull_back(&self, cotangents: &Tensor) -> Result<(), Error> {
        let (kept, _, width) = cotangents.size3()?;
        // On a CPU a share should stay in its caches; a GPU needs more to be busy.
        let values = if cotangents.device().is_cuda() { 1 << 27 } else { 1 << 21 };
        let share = (values / (kept * width)).max(32);
        cotangents.f_split(share, 1)?.iter().try_for_each(|share| self.pull_back_share(share))
    }

    fn pull_back_share(&self, cotangents: &Tensor) -> Result<(), Error> {
        let ((kept, count, width), (kv_heads, rows, head_width)) =
            (cotangents.size3()?, self.queries.size3()?);
        let at_output = self.after.pull_back(cotangents.shallow_clone())?.f_reshape([-1, width])?;
        let at_heads = linear(&at_output.f_to_kind(self.to_heads.f_kind()?)?, &self.to_heads, None)?
            .f_view([kept, count, -1, head_width])?;
        let at_heads = at_heads.f_permute([2, 0, 1, 3])?.f_contiguous()?;

        // Each is `[heads or kv heads, kept, count, head width]`.
        let at_queries = at_heads.f_matmul(&self.to_query)?;
        let at_scores = at_heads.f_matmul(&self.to_scores)?.f_view([kv_heads, rows, -1])?;
        let at_keys =
            at_scores.f_transpose(1, 2)?.f_bmm(&self.queries)?.f_view([kv_heads, count, kept, -1])?;
        let at_keys = self.key_norm.pull_back(turn(self.unturn.as_ref(), at_keys.f_transpose(1, 2)?)?)?;
        let at_values = self
            .pattern
            .f_bmm(&at_heads.f_view([kv_heads, rows, -1])?)?
            .f_view([kv_heads, kept, count, -1])?;

        let [queries, keys, values] = [at_queries, at_keys, at_values].map(|x| x.f_permute([1, 2, 0, 3]));
        let side_by_side = Tensor::f_cat(&[queries?, keys?, values?], 2)?.f_reshape([kept * count, -1])?;
        let at_input = linear(&side_by_side, &self.to_input, None)?.f_view([kept, count, width])?;
        self.before.add_pulled_back(&at_input, cotangents)
    }
}

fn turn(rotation: Option<&Rotation>, x: Tensor) -> Result<Tensor, Error> {
    rotation.map_or(Ok(x.shallow_clone()), |rotation| rotation.apply(&x, x.f_kind()?))
}
