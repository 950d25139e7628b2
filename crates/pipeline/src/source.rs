//! A language model as a study's source of states.

use dissensus_model::{Error, Example, Model, Rows, Site, Tokenizer};
use dissensus_store::Observer;
use dissensus_study::{Input, Leanings, LensSample, ModelCard, Patch, Readout, SourceError, StateSource};
use dissensus_tensor::{indices, to_vec};
use ndarray::{Array2, ArrayView2, aview1};

use crate::forecast::Count;
use crate::lenses::partial;
use crate::windows::{chat_tokens, passage_windows};

/// Reads a study's passages with a [`Model`].
pub struct ModelSource<'a> {
    model: &'a Model,
    tokenizer: &'a Tokenizer,
}

/// One prompt that an input needs. Its row is the mean over its positions.
struct Part {
    example: Example,
    purpose: Purpose,
}

#[derive(Clone, Copy)]
enum Purpose {
    /// It adds to the input's mean embedding with this share, which is under 1 where a passage spans several windows.
    Embedding(f32),
    /// It adds to the input's mean state with this share.
    State(f32),
    /// It scores one token of the answer with this index.
    Answer(usize, u32),
}

/// Streamed weights are read again for each step, and a GPU needs full batches.
pub(crate) fn passages_per_step(model: &Model) -> usize {
    match model.placement().device.is_cuda() {
        _ if model.streams() => 1_024,
        true => 256,
        false => 32,
    }
}

impl<'a> ModelSource<'a> {
    /// The model must have a tokenizer.
    pub fn new(model: &'a Model) -> Result<Self, Error> {
        Ok(Self { model, tokenizer: model.tokenizer()? })
    }

    fn parts(&self, input: &Input<'_>) -> Result<Vec<Part>, Error> {
        match input {
            Input::Embedding { text } => self.means("", text, true),
            Input::Plain { context, text } => self.means(context, text, false),
            Input::Chat { message, answers } => {
                let ids = chat_tokens(self.model, message)?.ids;
                let mut parts = Vec::new();
                for (index, answer) in answers.iter().enumerate() {
                    let answer = self.tokenizer.encode_continuation(answer)?;
                    if answer.is_empty() {
                        return Err(Error::NothingToPool { prompt: 0 });
                    }
                    parts.extend(answer.iter().enumerate().map(|(at, &token)| Part {
                        example: Example::last([&ids, &answer[..at]].concat()),
                        purpose: Purpose::Answer(index, token),
                    }));
                }
                parts.push(Part { example: Example::last(ids), purpose: Purpose::State(1.0) });
                Ok(parts)
            }
        }
    }

    fn means(&self, context: &str, text: &str, embedding: bool) -> Result<Vec<Part>, Error> {
        let (_, wanted, windows) = passage_windows(self.model, context, text, embedding)?;
        let parts = windows.into_iter().map(|window| {
            let share = window.positions.len() as f32 / wanted.len() as f32;
            let purpose = if embedding { Purpose::Embedding(share) } else { Purpose::State(share) };
            Part { example: window, purpose }
        });
        Ok(parts.collect())
    }

    /// What reading `inputs` together takes. Those that cannot be read take nothing.
    pub(crate) fn count(&self, inputs: &[Input<'_>]) -> Result<Count, Error> {
        let mut parts: Vec<Part> =
            inputs.iter().flat_map(|input| self.parts(input).unwrap_or_default()).collect();
        parts.retain(|part| self.model.config().check_prompt(0, &part.example.ids).is_ok());
        let run = self.model.capture(parts.iter().map(|part| part.example.clone()));
        let tokens = run.read([Site::Embed]).mean().tokens_computed()?;
        let lengths = || parts.iter().map(|part| part.example.ids.len());
        let usual = lengths().map(|length| length * length).sum::<usize>() / lengths().sum::<usize>().max(1);
        let mut count = Count {
            tokens,
            keys: tokens * usual / 2,
            longest: lengths().max().unwrap_or(0),
            ..Count::default()
        };
        for part in &parts {
            *if matches!(part.purpose, Purpose::Answer(..)) {
                &mut count.scored
            } else {
                &mut count.positions
            } += part.example.positions.len();
        }
        Ok(count)
    }

    /// Adds each part's rows to the readout of its input.
    fn capture(
        &self,
        mut parts: Vec<(usize, Part)>,
        sites: &[Site],
        readouts: &mut [Readout],
    ) -> Result<(), SourceError> {
        let is_answer = |(_, part): &(usize, Part)| matches!(part.purpose, Purpose::Answer(..));
        parts.sort_by_key(is_answer);
        let first_answer = parts.partition_point(|part| !is_answer(part));
        let (purposes, examples): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|(input, part)| ((input, part.purpose), part.example)).unzip();
        let keep = |rows: Rows| {
            if rows.site == Site::Logits {
                let asked = rows.prompts().filter_map(|(part, _)| match purposes[part] {
                    (input, Purpose::Answer(index, token)) => Some(((input, index), token as usize)),
                    _ => None,
                });
                let (places, tokens): (Vec<_>, Vec<_>) = asked.unzip();
                let tokens = indices(tokens, rows.values.device())?.f_unsqueeze(1)?;
                let logs = to_vec(&rows.values.f_log_softmax(-1, None)?.f_gather(1, &tokens, false)?)?;
                places
                    .into_iter()
                    .zip(logs)
                    .for_each(|((input, index), log)| readouts[input].answers[index] += log);
                return Ok(());
            }
            let layer = sites.partition_point(|&shallower| shallower < rows.site);
            rows.each_on_host(|part, values| {
                if let (input, Purpose::Embedding(share) | Purpose::State(share)) = purposes[part] {
                    readouts[input].states.row_mut(layer).scaled_add(share, &aview1(values));
                }
                Ok::<_, Error>(())
            })
        };
        let run = self.model.capture(examples).mean().read_in(0..first_answer, sites.iter().copied());
        run.read_in(first_answer..purposes.len(), [Site::Logits]).for_each_site(keep).map_err(|error| {
            SourceError { input: error.prompt().map(|part| purposes[part].0), cause: error.into() }
        })
    }
}

impl StateSource for ModelSource<'_> {
    fn describe(&self) -> Result<ModelCard, SourceError> {
        let (identity, config, placement) =
            (self.model.identity()?, self.model.config(), self.model.placement());
        Ok(ModelCard {
            name: identity.name,
            commit: identity.commit,
            fingerprint: identity.fingerprint,
            blocks: config.blocks(),
            width: config.width(),
            device: placement.device_name(),
            dtype: placement.dtype.to_string(),
        })
    }

    fn objection(&self, input: &Input<'_>) -> Option<String> {
        let context = self.model.config().context();
        match self.parts(input).map(|parts| parts.iter().map(|part| part.example.ids.len()).max()) {
            Err(Error::ChatTemplate(cause)) => Some(format!("the model's chat template failed ({cause})")),
            Err(error) => Some(error.to_string()),
            Ok(None) => Some(
                "it is a single token, and the first position enters no mean; give more of the text".into(),
            ),
            Ok(Some(tokens)) if tokens > context => Some(format!(
                "its prompt has {tokens} tokens, and the model takes {context}; shorten the passage"
            )),
            Ok(Some(_)) => None,
        }
    }

    fn read(&self, inputs: &[Input<'_>], layers: &[usize]) -> Result<Vec<Readout>, SourceError> {
        let (mut parts, mut readouts) = (Vec::new(), Vec::new());
        for (index, input) in inputs.iter().enumerate() {
            let blame = |error: Error| SourceError { input: Some(index), cause: error.into() };
            parts.extend(self.parts(input).map_err(blame)?.into_iter().map(|part| (index, part)));
            let (layers, answers) = input.readout_shape(layers.len());
            readouts.push(Readout {
                states: Array2::zeros((layers, self.model.config().width())),
                answers: vec![0.0; answers],
            });
        }
        // Apart, since a batch runs as deep as its deepest site and embeddings need no block.
        let (shallow, deep): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|(_, part)| matches!(part.purpose, Purpose::Embedding(_)));
        let outputs: Vec<Site> = layers.iter().map(|&layer| Site::output_of(layer)).collect();
        self.capture(shallow, &[Site::Embed], &mut readouts)?;
        self.capture(deep, &outputs, &mut readouts)?;
        Ok(readouts)
    }

    fn passages_per_step(&self) -> usize {
        passages_per_step(self.model)
    }

    fn patch(&self, input: &Input<'_>, patches: &[Patch]) -> Result<Option<Array2<f32>>, SourceError> {
        let Input::Chat { message, answers } = input else { return Ok(None) };
        Ok(Some(crate::patch::answers_after(self.model, message, answers, patches)?))
    }

    fn leanings(
        &self,
        sample: &LensSample<'_>,
        inputs: &[Input<'_>; 2],
        answers: &[[Vec<String>; 2]],
        progress: &mut dyn Observer,
    ) -> Result<Option<[Leanings; 2]>, SourceError> {
        Ok(partial::grid(self.model, sample, inputs, answers, progress)?)
    }

    fn words(
        &self,
        sample: &LensSample<'_>,
        layer: usize,
        directions: ArrayView2<'_, f32>,
    ) -> Result<Option<Vec<Vec<String>>>, SourceError> {
        Ok(partial::words(self.model, sample, layer, directions)?)
    }
}
