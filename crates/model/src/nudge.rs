//! Many small changes to one prompt, each followed to the logits without computing what they share again.

use std::ops::Range;

use tch::Tensor;

use crate::decoder::{Flow, Hooks, Packing, Stop, indices};
use crate::{Error, Model, Point, Site};

/// A vector to add at a site of the block that the runs start from.
#[derive(Debug)]
pub struct Nudge {
    /// Where in that block.
    pub point: Point,
    /// `[width]`
    pub vector: Tensor,
}

impl Model {
    /// Runs a prompt on from `block`, whose input is `states`, `[tokens, width]`: once for each nudge, which is
    /// added at `positions`. Returns the f32 logits of the `last` few tokens, `[nudges, last, vocabulary]`.
    pub fn nudged_logits(
        &self,
        block: usize,
        states: &Tensor,
        positions: Range<usize>,
        nudges: &[Nudge],
        last: usize,
    ) -> Result<Tensor, Error> {
        let tokens = states.size2()?.0 as usize;
        for Nudge { point, vector } in nudges {
            let site = Site::Block(block, *point);
            let expected = vec![self.config().width_at(site)? as i64];
            if vector.size() != expected {
                return Err(Error::EditShape { site, expected, found: vector.size() });
            }
        }
        if positions.is_empty() || positions.end > tokens || last > tokens {
            return Err(Error::NoSuchPosition {
                prompt: 0,
                position: positions.end.max(last) as i64 - 1,
                tokens,
            });
        }
        self.decoder.check_memory(Site::Logits)?;
        let _no_gradients = tch::no_grad_guard();
        let (device, mut logits) = (states.device(), Vec::new());
        for nudges in nudges.chunks((self.batch_tokens / (tokens - positions.start)).max(1)) {
            let packing = Packing::branching(tokens, positions.start, nudges.len());
            let x = states.f_index_select(0, &indices(packing.positions.iter().copied(), device)?)?;
            let end = Site::Block(self.config().blocks() - 1, Point::ResidPost);
            let mut hooks = Nudger {
                block,
                nudges,
                paths: &packing.paths,
                positions: positions.clone(),
                end,
                output: Tensor::new(),
            };
            self.decoder.forward_from(block, x, &packing, &mut hooks)?;
            let rows =
                indices(packing.paths.iter().flat_map(|path| &path[tokens - last..]).copied(), device)?;
            logits.push(self.logits_of(&hooks.output.f_index_select(0, &rows)?)?);
        }
        Ok(Tensor::f_cat(&logits, 0)?.f_view([nudges.len() as i64, last as i64, -1])?)
    }
}

struct Nudger<'a> {
    block: usize,
    nudges: &'a [Nudge],
    paths: &'a [Vec<usize>],
    positions: Range<usize>,
    end: Site,
    output: Tensor,
}

impl Hooks for Nudger<'_> {
    fn at(&mut self, site: Site, mut x: Tensor) -> Flow<Tensor> {
        let mut is_own = false;
        for (nudge, path) in self
            .nudges
            .iter()
            .zip(self.paths)
            .filter(|(nudge, _)| site == Site::Block(self.block, nudge.point))
        {
            if !std::mem::replace(&mut is_own, true) {
                // A copy, since two sites can be one tensor.
                x = x.f_add_scalar(0)?;
            }
            let vector = nudge.vector.f_to_device(x.device())?.f_to_kind(x.f_kind()?)?;
            // A branch's own rows lie together.
            x.f_narrow(0, path[self.positions.start] as i64, self.positions.len() as i64)?
                .f_add_(&vector)
                .map(drop)?;
        }
        if site == self.end {
            self.output = x;
            return Err(Stop::Done);
        }
        Ok(x)
    }
}
