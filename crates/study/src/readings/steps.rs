//! What the long stages share: the steps that they work in, and how a step is cached.

use dissensus_store::{Cache, Key};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, ModelCard, SourceError, Study};

/// A step is the most that a kill can lose.
pub(crate) const PASSAGES_PER_STEP: usize = 32;
/// Raise it when the same inputs should give other results, or the entries' layout changes.
const STAGE_VERSION: u32 = 5;

/// All that every result of a source depends on.
pub(crate) fn scope(model: &ModelCard) -> impl Serialize {
    (STAGE_VERSION, &model.fingerprint, model.width, &model.device, &model.dtype)
}

pub(crate) fn key(stage: &'static str, model: &ModelCard, inputs: &impl Serialize) -> Result<Key, Error> {
    Ok(Key::new(stage, &(scope(model), inputs))?)
}

/// Like [`Cache::remember`], but that a source has nothing to give is not kept, since another source may have.
pub(crate) fn cached<T: Serialize + DeserializeOwned>(
    cache: &Cache,
    key: &Key,
    compute: impl FnOnce() -> Result<Option<T>, Error>,
) -> Result<Option<T>, Error> {
    if let Some(known) = cache.recall(key) {
        return Ok(Some(known));
    }
    let result = compute()?;
    result.iter().try_for_each(|result| cache.keep(key, result))?;
    Ok(result)
}

/// Checks the size of something that a source returned.
pub(crate) fn expect(what: &'static str, found: usize, expected: usize) -> Result<(), Error> {
    if found == expected { Ok(()) } else { Err(Error::SourceShape { what, found, expected }) }
}

impl Study {
    /// The passages that are read together, so many at a time. Those from one work are neighbours, since each is read after
    /// the same beginning.
    pub fn reading_steps(&self, passages: usize) -> Vec<Vec<usize>> {
        let works = self.corpus.work_numbers();
        let mut order: Vec<usize> = (0..works.len()).collect();
        order.sort_by_key(|&passage| works[passage]);
        order.chunks(passages.max(1)).map(<[_]>::to_vec).collect()
    }

    /// Names the passage behind the input that a source failed on.
    pub(crate) fn blame(&self, error: SourceError, passage_of: impl Fn(usize) -> Option<usize>) -> Error {
        let what = error
            .input
            .and_then(passage_of)
            .map_or_else(|| "the passages".into(), |passage| self.name_passage(passage));
        Error::Source { what, source: error.cause }
    }
}
