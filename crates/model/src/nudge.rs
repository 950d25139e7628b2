//! Many small changes to one prompt, each followed to the logits without computing what they share again.

use std::ops::Range;

use tch::Tensor;

use crate::decoder::{Packing, indices};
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
        let (config, own) = (self.config(), tokens - positions.start);
        let bytes = |together: usize| {
            config.working_bytes(positions.start + together * own, self.placement())
                + 2 * config.site_bytes(Site::Logits, nudges.len() * last)
        };
        let mut sizes = (2..=nudges.len().min(self.batch_tokens / own)).rev();
        let together =
            sizes.find(|&together| self.needs(bytes(together)).streamed <= self.memory()).unwrap_or(1);
        self.admit(|| format!("nudging a prompt of {tokens} tokens"), bytes(together))?;
        let _no_gradients = tch::no_grad_guard();
        let (device, mut logits) = (states.device(), Vec::new());
        for nudges in nudges.chunks(together) {
            let packing = Packing::branching(tokens, positions.start, nudges.len());
            let x = states.f_index_select(0, &indices(packing.positions.iter().copied(), device)?)?;
            let nudged = |site, x: Tensor| {
                let mut here = nudges
                    .iter()
                    .zip(&packing.paths)
                    .filter(|(nudge, _)| site == Site::Block(block, nudge.point))
                    .peekable();
                // A copy, since two sites can be one tensor.
                let x = if here.peek().is_some() { x.f_add_scalar(0)? } else { x };
                for (nudge, path) in here {
                    let vector = nudge.vector.f_to_device(device)?.f_to_kind(x.f_kind()?)?;
                    // A branch's own rows lie together.
                    x.f_narrow(0, path[positions.start] as i64, positions.len() as i64)?
                        .f_add_(&vector)
                        .map(drop)?;
                }
                Ok(x)
            };
            let output = self.decoder.last_states(Some((block, x)), &packing, nudged)?;
            let rows =
                indices(packing.paths.iter().flat_map(|path| &path[tokens - last..]).copied(), device)?;
            logits.push(self.logits_of(&output.f_index_select(0, &rows)?)?);
        }
        Ok(Tensor::f_cat(&logits, 0)?.f_view([nudges.len() as i64, last as i64, -1])?)
    }
}
