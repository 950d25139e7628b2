//! A model and its dictionaries as a study's source of features.

use dissensus_corpus::Language;
use dissensus_dict::{Dictionary, Encoded, Example, OpenOptions, SparseCoder};
use dissensus_model::{HubOptions, Model, Point, Shape, Site};
use dissensus_store::{Cache, Observer};
use dissensus_study::{
    DictionaryCard, DictionarySettings, FeatureReadout, FeatureSource, Input, SeedConsistency, SourceError,
    StateDictionary, StateSource, StateTraining, Study,
};
use dissensus_tensor::tch::{Kind, Tensor};
use ndarray::Array2;
use serde_json::json;

use super::of_states::StateTrainer;
use super::{sample_text, training};
use crate::windows::{chat_tokens, passage_windows};
use crate::{Error, ModelSource, tables};

/// Reads a study's passages through one dictionary for each of some blocks.
pub struct ModelFeatures<'a> {
    model: &'a Model,
    /// Shallowest first.
    dictionaries: Vec<Entry<'a>>,
    cache: &'a Cache,
    seed: u64,
    states: ModelSource<'a>,
    of_states: StateTrainer<'a>,
    /// If they were trained for the study.
    plan: Option<training::Plan>,
}

struct Entry<'a> {
    layer: usize,
    dictionary: Box<dyn SparseCoder + 'a>,
    training: Option<serde_json::Value>,
}

impl<'a> ModelFeatures<'a> {
    /// With dictionaries of your own, each for another block of this model.
    pub fn new(
        model: &'a Model,
        dictionaries: Vec<Box<dyn SparseCoder + 'a>>,
        study: &Study,
        cache: &'a Cache,
    ) -> Result<Self, Error> {
        if !dictionaries.is_empty()
            && study.settings().dictionary.as_ref().is_some_and(|own| own.states.is_some())
        {
            return Err(Error::OwnBesideStates);
        }
        let mut entries: Vec<Entry<'_>> = Vec::new();
        for dictionary in dictionaries {
            let layer = dictionary
                .card()
                .sites_in(model)?
                .layer()
                .filter(|layer| entries.iter().all(|entry| entry.layer != *layer));
            let layer = layer.ok_or_else(|| Error::NoOwnLayer { name: dictionary.card().name.clone() })?;
            entries.push(Entry { layer, dictionary, training: None });
        }
        entries.sort_by_key(|entry| entry.layer);
        let (seed, states) = (study.settings().seed, ModelSource::new(model)?);
        let of_states = StateTrainer { model, cache, seed, files: Default::default() };
        Ok(Self { model, dictionaries: entries, cache, seed, states, of_states, plan: None })
    }

    /// Checks what can be checked of a study's `dictionary` settings before any long work.
    pub(crate) fn check_settings(model: &Model, settings: &DictionarySettings) -> Result<(), Error> {
        let target = training::recipe(&settings.train)?.target;
        Ok(settings
            .layers
            .iter()
            .flatten()
            .try_for_each(|&layer| model.config().width_at(target.sites(layer).input).map(drop))?)
    }

    /// Opens the dictionaries that the study names, or trains them on text. Those of states are trained later, when the
    /// study hands its states over.
    pub fn for_study(
        model: &'a Model,
        study: &Study,
        hub: &HubOptions,
        cache: &'a Cache,
        mut progress: impl Observer,
    ) -> Result<Self, Error> {
        let settings = study.settings().dictionary.clone().unwrap_or_default();
        Self::check_settings(model, &settings)?;
        if settings.states.is_some() {
            return Self::new(model, Vec::new(), study, cache);
        }
        let layers = layers_to_check(model.config(), &settings);
        let open = |path: &str, layer| -> Result<Box<dyn SparseCoder>, dissensus_dict::Error> {
            let options =
                OpenOptions { layer, scale: settings.scale, any_model: settings.any_model, hub: hub.clone() };
            let dictionary = Dictionary::open_beside(path, &options, model)?;
            // Now, so that a wrong model costs one download and not all.
            dictionary.card.sites_in(model)?;
            Ok(Box::new(dictionary))
        };

        let Some(source) = &settings.source else {
            let plan = training::plan(model, study, &settings.train, cache, &mut progress)?;
            let trained = plan.train(model, &layers, cache, &mut progress)?;
            let dictionaries = trained
                .iter()
                .map(|trained| open(&trained.folder.to_string_lossy(), None))
                .collect::<Result<_, _>>()?;
            let mut features = Self::new(model, dictionaries, study, cache)?;
            features.dictionaries.iter_mut().zip(trained).for_each(|(entry, trained)| {
                entry.training = Some(json!({"recipe": plan.recipe, "held_out": trained}))
            });
            return Ok(Self { plan: Some(plan), ..features });
        };
        let single = (settings.layers.is_none() && !source.contains("{layer}")).then(|| open(source, None));
        let dictionaries = match single {
            None | Some(Err(dissensus_dict::Error::NotFound { .. })) => {
                layers.iter().map(|&layer| open(source, Some(layer))).collect::<Result<_, _>>()?
            }
            Some(only) => vec![only?],
        };
        Self::new(model, dictionaries, study, cache)
    }

    /// Where each dictionary was read from.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.dictionaries.iter().map(|entry| entry.dictionary.card().name.as_str())
    }

    /// A readout with its text and spans filled in, and the examples whose positions are those tokens.
    fn plan(&self, input: &Input<'_>, every_token: bool) -> Result<(FeatureReadout, Vec<Example>), Error> {
        let tokenizer = self.model.tokenizer()?;
        let (tokens, first_byte, wanted, examples) = match input {
            Input::Chat { message, .. } => {
                let tokens = chat_tokens(self.model, message)?;
                let mut example = Example::all([tokens.ids.clone()], Some(tokenizer)).remove(0);
                let reply = tokens.ids.len().saturating_sub(1);
                example.positions.retain(|&position| every_token && position < reply);
                example.positions.push(reply);
                (
                    tokens.clone(),
                    tokens.spans.get(example.positions[0]).map_or(0, |span| span.start),
                    example.positions.clone(),
                    vec![example],
                )
            }
            Input::Plain { text, .. } | Input::Embedding { text } => {
                let context = if let Input::Plain { context, .. } = input { *context } else { "" };
                let (tokens, wanted, windows) = passage_windows(self.model, context, text, false)?;
                (tokens, context.len(), wanted, windows)
            }
        };
        let spans = wanted.iter().map(|&at| {
            tokens.spans[at].start.saturating_sub(first_byte)..tokens.spans[at].end.saturating_sub(first_byte)
        });
        Ok((
            FeatureReadout {
                spans: spans.collect(),
                text: tokens.text[first_byte..].to_owned(),
                ..FeatureReadout::default()
            },
            examples,
        ))
    }
}

/// The blocks that the settings name, or four spread over the model.
pub(crate) fn layers_to_check(config: &Shape, settings: &DictionarySettings) -> Vec<usize> {
    let spread = || (1..=4).map(|fifth| fifth * config.blocks() / 5).collect();
    let mut layers = settings.layers.clone().unwrap_or_else(spread);
    layers.sort_unstable();
    layers.dedup();
    layers
}

impl FeatureSource for ModelFeatures<'_> {
    fn made(&self) -> Vec<(String, std::path::PathBuf)> {
        self.plan.as_ref().map_or_else(|| self.of_states.files.borrow().clone(), training::Plan::files)
    }

    fn dictionaries(&self) -> Result<Vec<DictionaryCard>, SourceError> {
        let describe = |Entry { layer, dictionary, training }: &Entry<'_>| {
            let (card, sites) = (dictionary.card(), dictionary.card().sites_in(self.model)?);
            let name = if training.is_some() {
                "trained for this study"
            } else {
                dissensus_store::public_path(&card.name)
            };
            Ok(DictionaryCard {
                layer: *layer,
                reading: None,
                name: name.to_owned(),
                fingerprint: dictionary.fingerprint()?,
                features: card.features,
                sites: [sites.input, sites.output].map(|site| site.to_string()),
                declared_l0: card.declared_l0,
                training: training.clone(),
            })
        };
        self.dictionaries.iter().map(describe).collect()
    }

    fn read(
        &self,
        inputs: &[Input<'_>],
        layers: &[usize],
        every_token: bool,
    ) -> Result<Vec<Vec<FeatureReadout>>, SourceError> {
        let (mut blank, mut examples, mut owners) = (Vec::new(), Vec::new(), Vec::new());
        for (index, input) in inputs.iter().enumerate() {
            let (readout, parts) = self
                .plan(input, every_token)
                .map_err(|error| SourceError { input: Some(index), cause: error.into() })?;
            blank.push(readout);
            owners.extend(parts.iter().map(|_| index));
            examples.extend(parts);
        }
        let (wanted, idle): (Vec<_>, Vec<_>) =
            self.dictionaries.iter().partition(|entry| layers.contains(&entry.layer));
        idle.iter().for_each(|entry| entry.dictionary.release());
        let dictionaries: Vec<&dyn SparseCoder> =
            wanted.iter().map(|entry| &*entry.dictionary as _).collect();
        let mut readings: Vec<Encoded> = Vec::new();
        dissensus_dict::read(self.model, &dictionaries, &examples, |reading| {
            readings.push(reading);
            Ok::<_, Error>(())
        })?;

        // A passage that spans several windows is joined again, in order.
        readings.sort_by_key(|reading| reading.example);
        let mut by_layer = vec![blank; dictionaries.len()];
        for Encoded { example, dictionary, features, fit, reconstruction } in readings {
            let readout = &mut by_layer[dictionary][owners[example]];
            (0..features.rows()).for_each(|row| readout.features.push(features.row(row).iter().copied()));
            readout.fit.merge(&fit);
            readout.reconstruction.resize(reconstruction.len(), 0.0);
            let share = fit.tokens as f32 / readout.fit.tokens as f32;
            readout
                .reconstruction
                .iter_mut()
                .zip(reconstruction)
                .for_each(|(mean, part)| *mean += (part - *mean) * share);
        }
        Ok(by_layer)
    }

    fn reference_text(&self, language: Language, tokens: usize) -> Result<Vec<String>, SourceError> {
        // Another seed than the training text's, and a tenth more for the first positions that are left out.
        Ok(sample_text(self.model, language, tokens + tokens / 10, !self.seed, self.cache, |_| {})?)
    }

    fn other_seeds(
        &self,
        layer: usize,
        progress: &mut dyn Observer,
    ) -> Result<Option<SeedConsistency>, SourceError> {
        Ok(self
            .plan
            .as_ref()
            .map_or(Ok(None), |plan| plan.other_seeds(self.model, layer, self.cache, progress))?)
    }

    fn states(&self) -> Option<&dyn StateSource> {
        Some(&self.states)
    }

    fn directions(&self, layer: usize, features: &[u32]) -> Result<Option<Array2<f32>>, SourceError> {
        let Some(Entry { dictionary, .. }) = self.dictionaries.iter().find(|entry| entry.layer == layer)
        else {
            return Ok(None);
        };
        if matches!(dictionary.card().sites_in(self.model)?.output, Site::Block(_, Point::Z)) {
            return Ok(None);
        }
        // Some dictionaries scale what they write by their input, which changes no direction.
        let input = Tensor::f_arange(
            dictionary.card().widths[0] as i64,
            (Kind::Float, self.model.placement().device),
        )?;
        let written = dictionary
            .written(&features.iter().map(|&feature| [(feature, 1.0)]).collect(), &input.f_sin()?)?;
        Ok(Some(tables::array(&written)?).filter(|rows| rows.ncols() == self.model.config().width()))
    }

    fn train_on_states(&self, training: &StateTraining<'_>) -> Result<Option<StateDictionary>, SourceError> {
        Ok(Some(self.of_states.train(training)?))
    }
}
