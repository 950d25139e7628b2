//! Causal attention over prompts that are packed end to end and may share rows, in one fused kernel.

use std::cell::OnceCell;

use tch::{Kind, Tensor};

use crate::cuda::Runs;
use crate::precision::has_amx;
use crate::{Error, kernels};

/// The queries of one prompt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    /// For each position of the prompt, the row of its key and value.
    pub path: Vec<usize>,
    /// The positions that ask, ascending.
    pub positions: Vec<usize>,
}

/// How queries and keys make scores.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scoring {
    /// What their product is multiplied by.
    pub scale: f64,
    /// How many of the latest positions a query sees, its own among them.
    pub window: Option<usize>,
    /// The size towards which a tanh squeezes the scores.
    pub cap: Option<f64>,
}

/// Who attends to whom in a batch. It serves every block.
#[derive(Debug)]
pub struct PackedAttention {
    spans: Vec<Span>,
    on_gpu: OnceCell<Runs>,
}

impl PackedAttention {
    /// The spans take the rows of the queries in order.
    pub fn new(spans: Vec<Span>) -> Self {
        Self { spans, on_gpu: OnceCell::new() }
    }

    /// What it was made of.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The heads' outputs, shaped like the queries, `[asking rows, heads, head width]`. Keys and values are
    /// `[rows, kv heads, head width]`. It is `None` where no fused kernel serves: for gradients, and on a GPU for f32 and
    /// for capped scores.
    pub fn attend(&self, inputs: [&Tensor; 3], scoring: Scoring) -> Result<Option<Tensor>, Error> {
        let [queries, keys, values] = inputs;
        let ((rows, heads, width), (all, kv_heads, key_width)) = (queries.size3()?, keys.size3()?);
        let is_within = |span: &Span| {
            span.positions.is_sorted()
                && span.positions.last().is_some_and(|&last| last < span.path.len())
                && span.path.iter().all(|&row| row < all as usize)
        };
        let fits = self.spans.iter().map(|span| span.positions.len()).sum::<usize>() == rows as usize
            && (heads % kv_heads, key_width, values.size()) == (0, width, keys.size())
            && inputs.iter().all(|x| x.kind() == queries.kind() && !x.requires_grad());
        if !fits || !self.spans.iter().all(is_within) {
            return Ok(None);
        }
        // With AMX, libtorch's own kernel multiplies bf16 many times faster than any vector code.
        let suits_amx = has_amx() && queries.kind() == Kind::BFloat16 && rows as usize > self.spans.len();
        if kernels::take(inputs) && !suits_amx {
            return kernels::attend(inputs, &self.spans, scoring).map(Some);
        }
        if !Runs::take(queries, scoring) {
            return Ok(None);
        }
        if self.on_gpu.get().is_none() {
            self.on_gpu.set(Runs::of(&self.spans, queries.device())?).ok();
        }
        self.on_gpu.get().map(|runs| runs.attend(inputs, scoring)).transpose()
    }
}
