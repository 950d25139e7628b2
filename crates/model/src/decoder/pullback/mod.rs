//! The transposed derivative of a block, applied to many cotangents at once.
//!
//! Autograd needs a copy of the forward pass for each cotangent in a batch, and cannot combine a
//! position's MLP into one matrix. Written out, one pass serves every cotangent.

mod attention;
mod mlp;
mod norm;

use std::ops::Range;

use tch::Tensor;

use super::block::Batch;
use super::{Decoder, Packing};
use crate::Error;

impl Decoder {
    /// Turns cotangents at a block's output into those at its input, in place.
    ///
    /// `input` and `middle` are the residual before the block and before its MLP, for all of `ids`.
    /// `cotangents` is `[positions, count, width]`: none flows in from later positions, and what
    /// flows out to earlier ones is dropped.
    pub(crate) fn pull_back(
        &self,
        block: usize,
        ids: &[u32],
        [input, middle]: [&Tensor; 2],
        positions: &Range<usize>,
        cotangents: &Tensor,
    ) -> Result<(), Error> {
        let (config, block, packing) = (&self.config, self.block(block)?, Packing::separate(&[ids]));
        let kept = positions.start as i64..positions.end as i64;
        mlp::pull_back(&block, config, &middle.f_slice(0, kept.start, kept.end, 1)?, cotangents)?;
        let batch = Batch::new(config, &packing, self.placement)?;
        attention::Derivative::at(&block, config, input, &batch, kept)?.pull_back(cotangents)
    }
}
