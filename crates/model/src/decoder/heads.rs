//! Causal attention over packed rows.

use dissensus_tensor::Scoring;
use tch::{Kind, Tensor};

use super::layers::soft_cap;
use super::plan::{Plan, Stack};
use crate::{Config, Error, Flow, Pass, Point, Site};

/// One block's queries `[asking rows, heads, head width]`, keys and values `[rows, kv heads, head width]`.
pub(super) struct Heads<'a> {
    pub config: &'a Config,
    pub window: Option<usize>,
    pub queries: Tensor,
    pub keys: Tensor,
    pub values: Tensor,
}

impl Heads<'_> {
    /// The heads' outputs, `[asking rows, heads × head width]`, with no pattern kept.
    pub(super) fn mix(&self, plan: &Plan) -> Result<Tensor, Error> {
        let (rows, heads, head_width) = self.queries.size3()?;
        let scoring = Scoring {
            scale: self.config.attention_scale,
            window: self.window,
            cap: self.config.attention_cap,
        };
        if let Some(mixed) = plan.packed.attend([&self.queries, &self.keys, &self.values], scoring)? {
            return Ok(mixed.f_flatten(1, 2)?);
        }
        let plan = plan.rectangles(self.queries.device())?;
        // The heads that share keys are treated as further queries of one head, so keys are never repeated.
        let group_width = heads / self.keys.size3()?.1 * head_width;
        let queries = self.queries.f_reshape([-1, group_width])?;
        let mix_stack = |stack| Ok(self.mix_stack(&queries, stack)?.f_reshape([-1, group_width])?);
        let results: Vec<Tensor> = plan.stacks.iter().map(mix_stack).collect::<Result<_, Error>>()?;
        Ok(Tensor::f_cat(&results, 0)?.f_index_select(0, &plan.results)?.f_view([rows, -1])?)
    }

    fn mix_stack(&self, queries: &Tensor, stack: &Stack) -> Result<Tensor, Error> {
        let (_, kv_heads, head_width) = self.keys.size3()?;
        let first = self.window.map_or(0, |window| (stack.first_position + 1).saturating_sub(window)) as i64;
        let end = stack.keys.size2()?.1;
        let rows = stack.keys.f_narrow(1, first, end - first)?.f_reshape([-1])?;
        let gather = |x: &Tensor| {
            x.f_index_select(0, &rows)?.f_view([stack.spans, -1, kv_heads, head_width])?.f_transpose(1, 2)
        };
        let (keys, values) = (gather(&self.keys)?, gather(&self.values)?);
        let queries =
            queries.f_index_select(0, &stack.queries)?.f_view([stack.spans, kv_heads, -1, head_width])?;
        let visible = self.visible(&stack.query_positions, first..end)?;
        if self.config.attention_cap.is_some() {
            return Ok(self
                .pattern(&queries, &keys, &visible)?
                .f_to_kind(values.f_kind()?)?
                .f_matmul(&values)?);
        }
        let scale = self.config.attention_scale;
        Ok(Tensor::f_scaled_dot_product_attention(
            &queries,
            &keys,
            &values,
            Some(visible),
            0.0,
            false,
            scale,
            false,
        )?)
    }

    /// Like [`mix`](Self::mix), showing each prompt's scores and pattern. No rows may be shared.
    pub(super) fn mix_with_patterns(&self, block: usize, pass: &mut Pass<'_>) -> Flow<Tensor> {
        let lengths: Vec<i64> = pass.packing.paths.iter().map(|path| path.len() as i64).collect();
        let by_prompt = |x: &Tensor| {
            let repeats = self.config.heads as i64 / x.size3()?.1;
            x.f_repeat_interleave_self_int(repeats, 1, None)?
                .f_transpose(0, 1)?
                .f_split_with_sizes(&lengths, 1)
        };
        let mut scores = Vec::new();
        for ((queries, keys), &length) in
            by_prompt(&self.queries)?.iter().zip(by_prompt(&self.keys)?).zip(&lengths)
        {
            let positions = Tensor::f_arange(length, (Kind::Int64, keys.device()))?.f_unsqueeze(1)?;
            scores.push(self.masked_scores(queries, &keys, &self.visible(&positions, 0..length)?)?);
        }
        let scores = pass.at_patterns(Site::Block(block, Point::Scores), scores)?;
        let patterns =
            scores.into_iter().map(|scores| scores.f_softmax(-1, None)).collect::<Result<_, _>>()?;
        let patterns = pass.at_patterns(Site::Block(block, Point::Pattern), patterns)?;
        let mut results = Vec::new();
        for (pattern, values) in patterns.iter().zip(by_prompt(&self.values)?) {
            results
                .push(pattern.f_matmul(&values.f_to_kind(Kind::Float)?)?.f_transpose(0, 1)?.f_flatten(1, 2)?);
        }
        Ok(Tensor::f_cat(&results, 0)?)
    }

    pub(super) fn visible(
        &self,
        query_positions: &Tensor,
        keys: std::ops::Range<i64>,
    ) -> Result<Tensor, Error> {
        let key_positions =
            Tensor::f_arange_start(keys.start, keys.end, (Kind::Int64, query_positions.device()))?;
        let past = key_positions.f_le_tensor(query_positions)?;
        Ok(match self.window {
            Some(window) => past
                .f_logical_and(&key_positions.f_gt_tensor(&query_positions.f_sub_scalar(window as i64)?)?)?,
            None => past,
        })
    }

    pub(super) fn scores(&self, queries: &Tensor, keys: &Tensor) -> Result<Tensor, Error> {
        // In f32, as the fused attention keeps them: a score near 30 would round by up to 0.06.
        let (queries, keys) = (queries.f_to_kind(Kind::Float)?, keys.f_to_kind(Kind::Float)?);
        let scores =
            queries.f_matmul(&keys.f_transpose(-1, -2)?)?.f_mul_scalar(self.config.attention_scale)?;
        soft_cap(scores, self.config.attention_cap)
    }

    fn masked_scores(&self, queries: &Tensor, keys: &Tensor, visible: &Tensor) -> Result<Tensor, Error> {
        Ok(self.scores(queries, keys)?.f_masked_fill(&visible.f_logical_not()?, f64::NEG_INFINITY)?)
    }

    pub(super) fn pattern(&self, queries: &Tensor, keys: &Tensor, visible: &Tensor) -> Result<Tensor, Error> {
        Ok(self.masked_scores(queries, keys, visible)?.f_softmax(-1, None)?)
    }
}
