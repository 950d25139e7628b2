//! How a deep block's output depends on the outputs of the blocks before it.

use std::ops::Range;

use dissensus_tensor::physical_memory;
use tch::{Kind, Tensor};

use crate::{Error, Model, Point, Site};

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
        let (ids, cotangents) = self.seed_cotangents(ids, &positions)?;
        let (blocks, points) = (shallowest + 1..=target, [Point::ResidPre, Point::ResidMid]);
        let sites = |block| points.map(|point| Site::Block(block, point));
        let trace = self.run(&[ids]).read(blocks.clone().flat_map(sites)).forward()?;
        for block in blocks.rev() {
            let [input, middle] = sites(block).map(|site| trace.get(site, 0));
            self.decoder.pull_back(block, ids, [input?, middle?], &positions, &cotangents)?;
            sink(block - 1, cotangents.f_mean_dim(0, false, Kind::Float).map_err(Error::from)?)?;
        }
        Ok(())
    }

    /// The tokens that matter, and an identity matrix for each position.
    fn seed_cotangents<'a>(
        &self,
        ids: &'a [u32],
        positions: &Range<usize>,
    ) -> Result<(&'a [u32], Tensor), Error> {
        let beyond =
            Error::NoSuchPosition { prompt: 0, position: positions.end as i64 - 1, tokens: ids.len() };
        let ids = ids.get(..positions.end).ok_or(beyond)?;
        if positions.is_empty() {
            return Err(Error::NothingToPool { prompt: 0 });
        }
        let (config, placement) = (self.config(), self.placement());
        let attention = 3 * config.heads * config.head_width * ids.len();
        let values = positions.len() as f64 * (config.width * config.width + attention) as f64;
        let needed_gb = values * placement.kind().elt_size_in_bytes() as f64 / 1e9;
        let memory =
            physical_memory().filter(|_| !placement.device.is_cuda()).map(|bytes| bytes as f64 / 1e9);
        if let Some(memory_gb) = memory.filter(|&memory_gb| needed_gb > memory_gb) {
            return Err(Error::JacobianTooLarge { tokens: ids.len(), needed_gb, memory_gb });
        }
        let identity = Tensor::f_eye(config.width as i64, (placement.kind(), placement.device))?;
        Ok((ids, identity.f_repeat([positions.len() as i64, 1, 1])?))
    }
}
