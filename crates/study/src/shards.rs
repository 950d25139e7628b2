//! The readings shared among processes. Each takes whole steps, so together they give one run's very bits.

use dissensus_store::{Cache, Error as StoreError, Shard, Shards, sha256};
use serde_json::json;

use crate::readings::Reader;
use crate::{Error, Progress, StateSource, Study};

impl Study {
    /// Reads one shard's share of the passages into the folder of `shards`. Run again, it goes on where it stopped.
    pub fn read_shard(
        &self,
        source: &dyn StateSource,
        shard: Shard,
        shards: &Shards,
        mut progress: impl FnMut(Progress),
    ) -> Result<(), Error> {
        let (reader, _) = self.reader(source)?;
        let facts = reader.facts();
        shards.begin(shard, &facts)?;
        let dealt = reader.steps()?.into_iter().enumerate().filter(|(index, _)| shard.is_dealt(*index));
        let steps: Vec<_> = dealt.map(|(_, step)| step).collect();
        reader.visit(&steps, shards.cache(), &mut progress, |_, _| {})?;
        let files: Vec<_> = steps.iter().map(|step| shards.cache().path(&step.key)).collect();
        Ok(shards.finish(shard, &facts, &files)?)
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
        shards.gather(Some(&reader.facts()))?;
        for step in reader.steps()?.iter().filter(|step| cache.get(&step.key).is_none()) {
            let absent = || {
                StoreError::io("read", &shards.cache().path(&step.key))(std::io::ErrorKind::NotFound.into())
            };
            cache.put(&step.key, &shards.cache().get(&step.key).ok_or_else(absent)?)?;
        }
        Ok(())
    }
}

impl Reader<'_> {
    fn facts(&self) -> [(&'static str, String); 6] {
        let of_step = |step: &Vec<usize>| sha256(json!(self.inputs(step)).to_string().as_bytes());
        let inputs: String = self.study.reading_steps().iter().map(of_step).collect();
        [
            ("model", self.card.fingerprint.chars().take(12).collect()),
            ("device", self.card.device.clone()),
            ("precision", self.card.dtype.clone()),
            ("blocks", format!("{:?}", self.layers)),
            ("readings", self.readings.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")),
            ("texts", sha256(inputs.as_bytes())[..12].to_owned()),
        ]
    }
}
