//! How a deep block's output depends on the outputs of the blocks before it.

use std::ops::Range;

use tch::{Kind, Tensor};

use crate::{Error, MemoryNeeds, Model, Point, Site};

impl Model {
    /// The Jacobian of block `target`'s output with respect to the output of each block from
    /// `shallowest` up to it, on one prompt. It is summed over the target's `positions`, and averaged
    /// over the source's.
    ///
    /// `sink` gets each source block, deepest first, with its f32 matrix `[target, source]`. The
    /// work takes memory for `positions × width²` numbers.
    pub fn jacobians<E: From<Error>>(
        &self,
        ids: &[u32],
        positions: Range<usize>,
        [shallowest, target]: [usize; 2],
        mut sink: impl FnMut(usize, Tensor) -> Result<(), E>,
    ) -> Result<(), E> {
        let _no_gradients = tch::no_grad_guard();
        self.config().check_site(Site::Block(target, Point::ResidPost))?;
        let beyond =
            Error::NoSuchPosition { prompt: 0, position: positions.end as i64 - 1, tokens: ids.len() };
        let ids = ids.get(..positions.end).ok_or(beyond)?;
        if positions.is_empty() {
            return Err(Error::NothingToPool { prompt: 0 }.into());
        }
        let bytes = self.jacobian_bytes(ids.len(), positions.len(), target.saturating_sub(shallowest));
        let admit = || self.admit(|| format!("the Jacobian over {} tokens", ids.len()), bytes);
        admit()?;
        let (blocks, points) = (shallowest + 1..=target, [Point::ResidPre, Point::ResidMid]);
        let sites = |block| points.map(|point| Site::Block(block, point));
        let trace = self.run(&[ids]).read(blocks.clone().flat_map(sites)).forward()?;
        // Again, since the run has chosen for its own lesser needs.
        admit()?;
        let cotangents = self.identities(positions.len())?;
        for block in blocks.rev() {
            let [input, middle] = sites(block).map(|site| trace.get(site, 0));
            self.decoder.pull_back(block, ids, [input?, middle?], &positions, &cotangents)?;
            sink(block - 1, cotangents.f_mean_dim(0, false, Kind::Float).map_err(Error::from)?)?;
        }
        Ok(())
    }

    /// What [`jacobians`](Self::jacobians) takes on a prompt, with a running sum for each of `blocks`.
    pub fn jacobian_needs(&self, tokens: usize, positions: usize, blocks: usize) -> MemoryNeeds {
        self.needs(self.jacobian_bytes(tokens, positions, blocks))
    }

    fn jacobian_bytes(&self, tokens: usize, positions: usize, blocks: usize) -> u64 {
        let config = self.config();
        let (square, attention) =
            (config.width * config.width, 3 * config.heads * config.head_width * tokens);
        self.placement().bytes(positions * attention)
            + ((positions + blocks + 3) * square * size_of::<f32>()) as u64
    }

    /// In f32, like the residual stream that they flow back along.
    fn identities(&self, count: usize) -> Result<Tensor, Error> {
        let identity = Tensor::f_eye(self.config().width() as i64, (Kind::Float, self.placement().device))?;
        Ok(identity.f_repeat([count as i64, 1, 1])?)
    }
}
