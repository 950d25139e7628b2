//! What a study will download, hold and compute, from its files' sizes and the model's config alone.

use std::collections::HashMap;

use dissensus_dict::{Dictionary, OpenOptions};
use dissensus_model::{HubOptions, Model, Placement, Site};
use dissensus_store::HubPath;
use dissensus_study::{Input, Reading, Study};
use serde::Serialize;

use crate::Error;
use crate::dictionaries::layers_to_check;

/// The tokenizer is not fetched. Large vocabularies take about a token for a Chinese character, and fewer for English.
const BYTES_PER_TOKEN: usize = 3;

/// A study's needs. Making one checks that every repository can be reached with the present token.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Forecast {
    /// The model's weights, each dictionary and the lens, whether or not they are in the cache already.
    pub downloads: Vec<Download>,
    /// The bytes of weights that the device must hold: the model's, and on a GPU the dictionaries'.
    pub memory: u64,
    /// About how many tokens go through the model, in all the passes, if no reading stops at the gate.
    pub tokens: usize,
    /// About how many operations their products with the model's weights take. Fitting a lens is not counted.
    pub operations: f64,
}

/// One artefact.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Download {
    /// Its Hub id or path.
    pub name: String,
    /// Absent if it has none of the usual files.
    pub bytes: Option<u64>,
}

impl Forecast {
    /// Fetches nothing but configs and the model's index of weights.
    pub fn of(study: &Study, hub: &HubOptions, placement: Placement) -> Result<Self, Error> {
        let settings = study.settings();
        let (config, bytes) = Model::survey(&settings.model, hub)?;
        let mut downloads = vec![Download { name: settings.model.clone(), bytes: Some(bytes) }];
        let mut memory = config.weight_bytes(Site::Logits, placement);

        let [plain, works, chat] = text_bytes(study).map(|bytes| bytes / BYTES_PER_TOKEN);
        // Each pass's tokens and blocks.
        let mut passes = vec![(plain + chat, config.blocks())];
        if let Some(dictionary) = &settings.dictionary {
            let layers = layers_to_check(&config, dictionary);
            let training = if dictionary.source.is_none() { dictionary.train.tokens } else { 0 };
            // The chats are read again in their rewordings.
            passes.push((works + 2 * chat + training, layers.last().map_or(0, |last| last + 1)));
            for (source, layer) in
                dictionary.source.iter().flat_map(|source| layers.iter().map(move |&layer| (source, layer)))
            {
                let found = Dictionary::survey(
                    source,
                    &OpenOptions { layer: Some(layer), hub: hub.clone(), ..OpenOptions::default() },
                )?;
                let (name, bytes) = found.unzip();
                let download =
                    Download { name: name.unwrap_or_else(|| format!("{source} at block {layer}")), bytes };
                if !downloads.contains(&download) {
                    memory += bytes.filter(|_| placement.device.is_cuda()).unwrap_or(0);
                    downloads.push(download);
                }
            }
        }
        if let Some(lens) = &settings.lens {
            if lens.readings.as_ref().is_none_or(|readings| readings.contains(&Reading::Plain)) {
                passes.push((plain, config.blocks()));
            }
            if let Some((name, path)) =
                lens.source.as_ref().and_then(|name| Some((name, HubPath::parse(name)?)))
            {
                downloads.push(Download { name: name.clone(), bytes: path.open(hub)?.size(&path.inside)? });
            }
        }
        let token_blocks: usize = passes.iter().map(|(tokens, blocks)| tokens * blocks).sum();
        Ok(Self {
            downloads,
            memory,
            tokens: passes.iter().map(|(tokens, _)| tokens).sum(),
            operations: 2.0 * token_blocks as f64 * config.weights_per_block() as f64,
        })
    }
}

/// Of the plain reading, of the whole works, and of the chat readings, with what they share counted once.
fn text_bytes(study: &Study) -> [usize; 3] {
    let (settings, mut reach, mut chat) = (study.settings(), HashMap::new(), 0);
    for passage in study.corpus().passages() {
        let work = passage.work.as_ref().filter(|_| !passage.context.is_empty()).unwrap_or(&passage.id);
        let end = reach.entry(work).or_insert(0);
        *end = (*end).max(passage.context.len() + passage.text.len());
        let own =
            settings.readings.iter().filter_map(|&reading| match study.prompts().input(reading, passage) {
                Input::Chat { message, .. } => Some(message.len().saturating_sub(passage.text.len())),
                _ => None,
            });
        chat += own.reduce(|a, b| a + b).map_or(0, |own| own + passage.text.len());
    }
    let passages: usize = reach.values().sum();
    let works: usize =
        study.corpus().works().iter().filter(|_| !settings.passages_alone).map(|work| work.text.len()).sum();
    [if settings.readings.contains(&Reading::Plain) { passages } else { 0 }, works.max(passages), chat]
}
