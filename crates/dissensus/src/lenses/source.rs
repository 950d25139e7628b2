//! A model and its lens as a study's source of words.

use std::path::PathBuf;

use dissensus_dict::Example;
use dissensus_lens::{FitProgress, Lens, Reader, Selection, Transport};
use dissensus_model::{HubOptions, Model};
use dissensus_store::{Cache, sha256_of_file};
use dissensus_study::{Input, LeanColumn, Leanings, LensCard, LensSettings, LensSource, SourceError, Study};
use dissensus_tensor::tch::Tensor;
use dissensus_tensor::to_vec;
use ndarray::{Array2, Array3, ArrayView2, s};

use super::fitting::{fit_for, pieces};
use super::words::spellings;
use crate::Error;
use crate::windows::{chat_tokens, passage_windows};

const WORDS_SHOWN: usize = 5;

/// Reads a study's passages through a lens.
pub struct ModelLens<'a> {
    model: &'a Model,
    lens: Box<dyn Transport + 'a>,
    card: LensCard,
    /// Where it lies in the cache, if it was fitted for the study.
    fitted: Option<PathBuf>,
}

impl<'a> ModelLens<'a> {
    /// With a lens of your own, read at the layers that `card` names.
    pub fn new(model: &'a Model, lens: Box<dyn Transport + 'a>, card: LensCard) -> Result<Self, Error> {
        let source = Self { model, lens, card, fitted: None };
        source.reader()?;
        Ok(source)
    }

    /// Checks what can be checked of a study's `lens` settings before any long work.
    pub fn check_settings(model: &Model, settings: &LensSettings) -> Result<(), Error> {
        if settings.source.is_none() {
            fit_for(model, settings)?.blocks_in(model)?;
        }
        Ok(())
    }

    /// Opens the lens that the study names, or fits one and caches it.
    pub fn for_study(
        model: &'a Model,
        study: &Study,
        hub: &HubOptions,
        cache: &Cache,
        progress: impl FnMut(FitProgress),
    ) -> Result<Self, Error> {
        let settings = study.settings().lens.clone().unwrap_or_default();
        let (lens, name) = match &settings.source {
            Some(source) => (Lens::open(source, hub)?, crate::public_path(source)),
            None => {
                let fit = fit_for(model, &settings)?;
                let prompts = pieces(model, &study.lens_texts(), &fit)?;
                (fit.run(model, &prompts, Some(cache), progress)?, "fitted for this study")
            }
        };
        let mut layers = lens.layers_in(model)?;
        layers.retain(|&layer| layer >= settings.from_layer.unwrap_or(0).min(model.config().blocks() - 1));
        let card = LensCard {
            name: name.to_owned(),
            fingerprint: match lens.file().filter(|_| settings.source.is_some()) {
                Some(published) => {
                    lens.verify()?;
                    sha256_of_file(published)?
                }
                None => lens.fingerprint()?,
            },
            layers,
            vocabulary: model.config().vocabulary(),
            prompts: lens.card().prompts,
            prompt_tokens: lens.card().fit.as_ref().map(|fit| fit.max_tokens),
            roughness: lens.card().roughness(),
        };
        let fitted = lens.file().filter(|_| settings.source.is_none()).map(PathBuf::from);
        Ok(Self { fitted, ..Self::new(model, Box::new(lens), card)? })
    }

    fn reader(&self) -> Result<Reader<'_>, Error> {
        Ok(Reader::new(self.model, &*self.lens)?.at_layers(&self.card.layers)?)
    }

    /// The prompts in which an input is read, each with its positions.
    fn windows(&self, input: &Input<'_>) -> Result<Vec<Example>, Error> {
        let (context, text) = match *input {
            Input::Chat { ref message, .. } => {
                let ids = chat_tokens(self.model, message)?.ids;
                return Ok(vec![Example { positions: vec![ids.len().saturating_sub(1)], ids }]);
            }
            Input::Plain { context, text } => (context, text),
            Input::Embedding { text } => ("", text),
        };
        Ok(passage_windows(self.model, context, text, false)?.2)
    }
}

impl LensSource for ModelLens<'_> {
    fn describe(&self) -> Result<LensCard, SourceError> {
        Ok(self.card.clone())
    }

    fn made(&self) -> Option<PathBuf> {
        self.fitted.clone()
    }

    fn mean_distributions(&self, inputs: &[Input<'_>]) -> Result<Array3<f32>, SourceError> {
        let windows: Vec<_> = inputs.iter().map(|input| self.windows(input)).collect::<Result<_, _>>()?;
        let selections = windows.iter().enumerate().flat_map(|(group, windows)| {
            windows.iter().map(move |Example { ids, positions }| Selection { ids, positions, group })
        });
        Ok(self.reader()?.mean_distributions(&selections.collect::<Vec<_>>())?)
    }

    fn distributions(&self, layer: usize, states: ArrayView2<'_, f32>) -> Result<Array2<f32>, SourceError> {
        let values: Vec<f32> = states.iter().copied().collect();
        let (states, mut all) =
            (Tensor::f_from_slice(&values)?.f_view([-1, states.ncols() as i64])?, Vec::new());
        self.reader()?.logits(layer, &states, |_, logits| {
            all.extend(to_vec(&logits.f_softmax(-1, None)?)?);
            Ok(())
        })?;
        Ok(Array2::from_shape_vec((states.size2()?.0 as usize, self.model.config().vocabulary()), all)?)
    }

    fn leanings(&self, input: &Input<'_>, answers: &[[Vec<String>; 2]]) -> Result<Leanings, SourceError> {
        let (tokenizer, mut tokens) = (self.model.tokenizer()?, [Vec::new(), Vec::new()]);
        for [yes, no] in answers {
            let found = [spellings(tokenizer, yes)?, spellings(tokenizer, no)?];
            if found.iter().all(|side| !side.is_empty()) {
                tokens.iter_mut().zip(found).for_each(|(side, found)| side.extend(found));
            }
        }
        for side in &mut tokens {
            side.sort_unstable();
            side.dedup();
        }
        let Some(Example { ids, .. }) =
            self.windows(input)?.into_iter().next().filter(|_| !tokens[0].is_empty())
        else {
            return Ok(Leanings::default());
        };
        let logs = self.reader()?.read(&ids, 0, &tokens.concat(), None)?.log_probabilities;

        let (mut columns, mut end) = (Vec::new(), tokenizer.chat_opening_in(&ids));
        for piece in tokenizer.pieces(&ids[end..])? {
            end += piece.tokens;
            let of_layer = |logs: ndarray::ArrayView1<'_, f32>| {
                [s![..tokens[0].len()], s![tokens[0].len()..]]
                    .map(|side| logs.slice(side).mapv(f32::exp).sum())
            };
            let probabilities = logs.slice(s![end - 1, .., ..]).rows().into_iter().map(of_layer).collect();
            columns.push(LeanColumn { text: piece.text, probabilities });
        }
        let [yes, no] =
            tokens.map(|side| side.iter().map(|&id| tokenizer.label(&[], id)).collect::<Result<_, _>>());
        Ok(Leanings { spellings: [yes?, no?], columns })
    }

    fn last_words(&self, inputs: &[Input<'_>], layer: usize) -> Result<Vec<Vec<String>>, SourceError> {
        let (tokenizer, reader) = (self.model.tokenizer()?, self.reader()?.at_layers(&[layer])?);
        let last_window = |input| Ok(self.windows(input)?.pop().map(|last| last.ids).unwrap_or_default());
        let prompts: Vec<Vec<u32>> = inputs.iter().map(last_window).collect::<Result<_, Error>>()?;
        let ends: Vec<[usize; 1]> = prompts.iter().map(|ids| [ids.len().saturating_sub(1)]).collect();
        let selections = prompts.iter().zip(&ends).enumerate().filter(|(_, (ids, _))| !ids.is_empty());
        let selections = selections.map(|(group, (ids, positions))| Selection { ids, positions, group });
        let distributions = reader.mean_distributions(&selections.collect::<Vec<_>>())?;
        let of_input = |(group, ids): (usize, &Vec<u32>)| {
            if ids.is_empty() {
                return Vec::new();
            }
            let mut words: Vec<(u32, &f32)> = (0..).zip(distributions.slice(s![group, 0, ..])).collect();
            words.sort_by(|a, b| b.1.total_cmp(a.1));
            // Part of a character tells a reader nothing.
            let texts = words.iter().filter_map(|&(id, _)| tokenizer.decode(&[id]).ok());
            let whole = texts.filter(|text| !text.is_empty() && !text.contains(char::REPLACEMENT_CHARACTER));
            whole.take(WORDS_SHOWN).collect()
        };
        Ok(prompts.iter().enumerate().map(of_input).collect())
    }
}
