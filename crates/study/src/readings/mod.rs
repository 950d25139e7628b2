//! The long stage: every passage in every reading, and the rewordings of them.
//!
//! A reading is one way of putting a passage to the model, which others call a prompt condition.

pub(crate) mod rewordings;
mod shards;
pub(crate) mod source;
pub(crate) mod steps;
pub(crate) mod store;

use dissensus_store::{Cache, Observer};

use self::store::{Request, States};
use crate::{Error, Findings, Input, ModelCard, Reading, StateSource, Study};

/// A reading and a block.
pub(crate) type Place = (Reading, usize);

pub(crate) struct Reader<'a> {
    pub study: &'a Study,
    pub source: &'a dyn StateSource,
    pub card: ModelCard,
    pub layers: Vec<usize>,
    pub readings: Vec<Reading>,
}

impl Reader<'_> {
    /// The mean embeddings, and then the states of each reading.
    pub(crate) fn read(&self, cache: &Cache, progress: &mut dyn Observer) -> Result<Vec<States>, Error> {
        let (states, from_cache) = self.request(true).read(cache, "Reading passages", progress)?;
        progress.note(&format!(
            "Read {} passages, {from_cache} of them from the cache",
            self.study.corpus.passages().len()
        ))?;
        Ok(states)
    }

    fn request(&self, with_embeddings: bool) -> Request<'_> {
        let (corpus, prompts) = (&self.study.corpus, &self.study.prompts);
        let of_passage = |at: usize| {
            let passage = &corpus.passages()[at];
            let embedding = with_embeddings.then_some(Input::Embedding { text: &passage.text });
            embedding
                .into_iter()
                .chain(self.readings.iter().map(|&reading| prompts.input(reading, passage)))
                .collect()
        };
        Request {
            source: self.source,
            card: &self.card,
            layers: &self.layers,
            inputs: (0..corpus.passages().len()).map(of_passage).collect(),
            order: self.study.reading_steps(usize::MAX).concat(),
            name: Box::new(|at| self.study.name_passage(at)),
        }
    }
}

impl Study {
    /// One reading's states at some blocks, from the source that the gate ran on. Those that the gate read are in the cache.
    pub(crate) fn states_after(
        &self,
        gate: &Findings,
        source: &dyn StateSource,
        (reading, layers): (Reading, &[usize]),
        cache: &Cache,
        progress: &mut dyn Observer,
    ) -> Result<States, Error> {
        let card = gate.results.provenance.model.clone();
        let reader = Reader { study: self, source, card, layers: layers.to_vec(), readings: vec![reading] };
        Ok(reader.request(false).read(cache, "Reading passages", progress)?.0.remove(0))
    }
}
