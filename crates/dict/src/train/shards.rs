//! The training text's activations, computed once for all layers and kept in the cache.

use std::collections::BTreeMap;

use dissensus_model::{Captured, Model, Probe, Site};
use dissensus_store::{Cache, Key, check_space};
use tch::{Kind, Tensor};

use crate::{Error, Example, Sites, Training};

pub(super) struct Shard {
    examples: Vec<Example>,
    pub rows: usize,
}

pub(super) struct Shards<'a> {
    pub model: &'a Model,
    pub cache: &'a Cache,
    /// Those of every layer in training.
    pub sites: Vec<Site>,
}

impl Shard {
    /// Cuts documents into shards of about equal size. A document's prompts stay together.
    pub(super) fn cut(documents: Vec<Vec<Example>>) -> Vec<Self> {
        let rows_of =
            |document: &[Example]| document.iter().map(|example| example.positions.len()).sum::<usize>();
        let total: usize = documents.iter().map(|document| rows_of(document)).sum();
        let size = total.div_ceil(total.div_ceil(Training::ROWS_PER_SHARD).max(1));
        let mut shards: Vec<Self> = Vec::new();
        for document in documents {
            match shards.last_mut().filter(|shard| shard.rows < size) {
                Some(shard) => {
                    shard.rows += rows_of(&document);
                    shard.examples.extend(document);
                }
                None => shards.push(Self { rows: rows_of(&document), examples: document }),
            }
        }
        shards
    }
}

impl Shards<'_> {
    /// A shard's inputs and targets, `[rows, width]`, on the model's device.
    pub(super) fn load(&self, shard: &Shard, sites: Sites) -> Result<[Tensor; 2], Error> {
        let x = self.load_site(shard, sites.input)?;
        let y = if sites.output == sites.input {
            x.shallow_clone()
        } else {
            self.load_site(shard, sites.output)?
        };
        Ok([x, y])
    }

    /// Refuses to begin if the disk cannot take the activations that the cache lacks.
    pub(super) fn check_space<'s>(&self, shards: impl Iterator<Item = &'s Shard>) -> Result<(), Error> {
        let mut values = 0;
        for (shard, &site) in shards.flat_map(|shard| self.sites.iter().map(move |site| (shard, site))) {
            if !self.cache.path(&self.key(shard, site)?).exists() {
                values += shard.rows * self.model.config().width_at(site)?;
            }
        }
        Ok(check_space("the training text", &[(self.cache.folder(), (values * size_of::<f32>()) as u64)])?)
    }

    fn load_site(&self, shard: &Shard, site: Site) -> Result<Tensor, Error> {
        let shape = [shard.rows as i64, self.model.config().width_at(site)? as i64];
        let cached = self
            .cache
            .get(&self.key(shard, site)?)
            .filter(|bytes| bytes.len() as i64 == 4 * shape[0] * shape[1]);
        let rows = match cached {
            Some(bytes) => Tensor::f_from_data_size(&bytes, &shape, Kind::Float)?,
            None => Tensor::f_from_slice(&self.compute(shard)?[&site])?.f_view(shape)?,
        };
        Ok(rows.f_to_device(self.model.placement().device)?)
    }

    /// One pass of the model fills the cache for every site.
    fn compute(&self, shard: &Shard) -> Result<BTreeMap<Site, Vec<f32>>, Error> {
        let probes: Vec<Probe<'_>> =
            shard.examples.iter().map(|example| example.probe(&self.sites)).collect();
        let mut tables: BTreeMap<Site, Vec<f32>> = BTreeMap::new();
        // The order of the rows is fixed by the prompts alone, and is the same at every site and batch size.
        self.model.capture(&probes, |Captured { site, values, .. }| {
            tables.entry(site).or_default().extend(values);
            Ok::<_, Error>(())
        })?;
        for (&site, values) in &tables {
            self.cache.put(&self.key(shard, site)?, bytemuck::cast_slice(values))?;
        }
        Ok(tables)
    }

    fn key(&self, shard: &Shard, site: Site) -> Result<Key, Error> {
        let model = (self.model.identity()?.fingerprint, self.model.placement().to_string());
        Ok(Key::new("activations", &(model, site.to_string(), &shard.examples))?)
    }
}
