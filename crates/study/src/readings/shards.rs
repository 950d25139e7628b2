//! The readings shared among processes. Each takes whole steps, so together they give one run's very bits.

use dissensus_store::{Cache, Observer, PromptId, Shard, Shards, sha256};

use super::Reader;
use super::steps::PASSAGES_PER_STEP;
use crate::{Error, StateSource, Study};

impl Study {
    /// Reads one shard's share of the passages into the folder of `shards`. Run again, it goes on where it stopped.
    pub fn read_shard(
        &self,
        source: &dyn StateSource,
        shard: Shard,
        shards: &Shards,
        mut progress: impl Observer,
    ) -> Result<(), Error> {
        let (reader, _) = self.reader(source)?;
        let request = reader.request(true);
        let (ids, mut store) = (request.ids()?, request.open(shards.cache())?);
        let facts = reader.facts(&ids);
        shards.begin(shard, &facts)?;
        let dealt =
            request.steps(&ids, |_| true).into_iter().enumerate().filter(|(index, _)| shard.is_dealt(*index));
        let mut steps: Vec<_> = dealt.map(|(_, step)| step).collect();
        let own: Vec<PromptId> = steps.iter().flatten().map(|job| job.id).collect();
        store.drop_damaged(&own);
        steps.retain(|step| step.iter().any(|job| !request.lacking(&store, job).is_empty()));
        request.compute(&mut store, &steps, "Reading passages", &mut progress)?;
        Ok(shards.finish(shard, &facts, &Vec::from_iter(store.files_of(own)))?)
    }

    /// Puts every shard's readings into `cache`, where [`run`](Self::run) finds them. A shard that is missing,
    /// damaged or of another study, model or device is refused by name.
    pub fn merge_shards(
        &self,
        source: &dyn StateSource,
        shards: &Shards,
        cache: &Cache,
    ) -> Result<(), Error> {
        let (reader, _) = self.reader(source)?;
        Ok(shards.merge_into(cache, &reader.facts(&reader.request(true).ids()?))?)
    }
}

impl Reader<'_> {
    fn facts(&self, ids: &[Vec<PromptId>]) -> [(&'static str, String); 6] {
        let texts = serde_json::json!((ids, self.study.reading_steps(PASSAGES_PER_STEP))).to_string();
        [
            ("model", self.card.fingerprint.chars().take(12).collect()),
            ("device", self.card.device.clone()),
            ("precision", self.card.dtype.clone()),
            ("blocks", format!("{:?}", self.layers)),
            ("readings", self.readings.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")),
            ("texts", sha256(texts.as_bytes())[..12].to_owned()),
        ]
    }
}
