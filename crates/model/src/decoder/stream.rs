//! Many batches through one block at a time, so that streamed weights are read once for all of them.

use tch::Tensor;

use super::block::Batch;
use super::{Decoder, Flow, Hooks, Narrowing, Packing, Spill, Stop, ended};
use crate::{Error, Site};

/// One batch, and what watches it.
pub(crate) struct Lane<H> {
    pub packing: Packing,
    pub narrowing: Narrowing,
    pub hooks: H,
}

impl Decoder {
    pub(crate) fn forward_together<H: Hooks>(
        &self,
        lanes: &mut [Lane<H>],
        spill: Spill<'_>,
    ) -> Result<(), Error> {
        ended(self.stream(lanes, spill))
    }

    fn stream<H: Hooks>(&self, lanes: &mut [Lane<H>], mut spill: Spill<'_>) -> Flow<()> {
        let mut going = Vec::new();
        for lane in lanes {
            if let Some(x) = unless_done(self.embed(&lane.packing, &mut lane.hooks))? {
                going.push((spill.place(x, going.is_empty())?, lane));
            }
        }
        for index in 0..self.config.blocks() {
            let mut block = None;
            // The disk reads the next while this one computes.
            if going.iter().any(|(_, lane)| lane.narrowing.block > index) {
                self.weights.prefetch(index + 1);
            }
            for (waiting, lane) in std::mem::take(&mut going) {
                // Made again for each block, so that memory does not grow with the lanes.
                let batch = Batch::new(&self.config, &lane.packing, self.placement)?;
                let (x, narrowing) = (spill.read(&waiting)?, Some(&lane.narrowing));
                if let Some(x) =
                    unless_done(self.step(index, &mut block, x, &batch, narrowing, &mut lane.hooks))?
                {
                    going.push((spill.replace(waiting, x)?, lane));
                }
            }
        }
        for (waiting, lane) in going {
            unless_done(lane.hooks.at(Site::Logits, self.logits(&spill.read(&waiting)?)?))?;
        }
        Ok(())
    }
}

fn unless_done(step: Flow<Tensor>) -> Flow<Option<Tensor>> {
    match step {
        Err(Stop::Done) => Ok(None),
        other => other.map(Some),
    }
}
