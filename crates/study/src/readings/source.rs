//! What a study needs of a model.

use dissensus_store::Observer;
use ndarray::{Array1, Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::steps::PASSAGES_PER_STEP;
use crate::{Error, Leanings};

/// Turns text into states.
pub trait StateSource {
    /// Says what this source is. It is called once in a run.
    fn describe(&self) -> Result<ModelCard, SourceError>;

    /// Why this input cannot be read, if it cannot. Its reading then ends as "could not run".
    fn objection(&self, _input: &Input<'_>) -> Option<String> {
        None
    }

    /// One readout for each input, at the outputs of the blocks in `layers`, which ascend.
    /// Inputs with a common beginning come in the same call.
    fn read(&self, inputs: &[Input<'_>], layers: &[usize]) -> Result<Vec<Readout>, SourceError>;

    /// How many passages to hand it at once. A kill loses at most these, but a source with a high cost for each call
    /// wants many.
    fn passages_per_step(&self) -> usize {
        PASSAGES_PER_STEP
    }

    /// The log-probability of each of a chat's answers, `[patches, answers]`, after each patch alone. It is `None` if
    /// this source cannot intervene.
    fn patch(&self, _input: &Input<'_>, _patches: &[Patch]) -> Result<Option<Array2<f32>>, SourceError> {
        Ok(None)
    }

    /// The lean of two inputs to yes or no at every block, from those words' rows of a Jacobian lens that is fitted on
    /// `sample`. `answers` has the words in each of some languages. It is `None` if this source has no gradients.
    fn leanings(
        &self,
        _sample: &LensSample<'_>,
        _inputs: &[Input<'_>; 2],
        _answers: &[[Vec<String>; 2]],
        _progress: &mut dyn Observer,
    ) -> Result<Option<[Leanings; 2]>, SourceError> {
        Ok(None)
    }

    /// The words that each of `directions`, `[count, width]` in a block's output, raises most through such a lens.
    fn words(
        &self,
        _sample: &LensSample<'_>,
        _layer: usize,
        _directions: ArrayView2<'_, f32>,
    ) -> Result<Option<Vec<Vec<String>>>, SourceError> {
        Ok(None)
    }
}

/// A vector to add to a block's output, at the last position before the reply.
#[derive(Debug, Clone, PartialEq)]
pub struct Patch {
    /// The block.
    pub layer: usize,
    /// What to add.
    pub vector: Array1<f32>,
}

/// The text on which parts of a lens are fitted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LensSample<'a> {
    /// In the order in which to take them.
    pub texts: Vec<&'a str>,
    /// The most prompts to cut from them.
    pub prompts: usize,
}

/// Something to read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Input<'a> {
    /// Wants one row: the mean input embedding of the text's tokens.
    Embedding {
        /// The passage.
        text: &'a str,
    },
    /// Wants the mean state over the tokens of `text`, read straight after `context`.
    Plain {
        /// What precedes the passage in its work; it may be empty, or longer than the model's context.
        context: &'a str,
        /// The passage.
        text: &'a str,
    },
    /// Wants the state at the last position before the reply, with thinking off.
    Chat {
        /// The user's one message.
        message: String,
        /// Replies to score.
        answers: Vec<String>,
    },
}

impl Input<'_> {
    /// The rows of states and the number of answers in its [`Readout`], when this many layers are read.
    pub fn readout_shape(&self, layers: usize) -> (usize, usize) {
        match self {
            Self::Embedding { .. } => (1, 0),
            Self::Plain { .. } => (layers, 0),
            Self::Chat { answers, .. } => (layers, answers.len()),
        }
    }
}

/// What was read of one input.
#[derive(Debug, Clone, PartialEq)]
pub struct Readout {
    /// `[layers, width]`, or `[1, width]` for an embedding.
    pub states: Array2<f32>,
    /// For each of a chat's answers, the log-probability that the reply begins with all its tokens.
    pub answers: Vec<f32>,
}

/// A source's identity and size.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelCard {
    /// What to call it.
    pub name: String,
    /// Its commit on the Hub, if it has one.
    pub commit: Option<String>,
    /// Cached states are reused while this, the device and the precision stay the same. So it must
    /// change whenever the states would.
    pub fingerprint: String,
    /// The number of blocks.
    pub blocks: usize,
    /// The length of a state.
    pub width: usize,
    /// Where it computes.
    pub device: String,
    /// The precision that it computes in.
    pub dtype: String,
}

/// A source's failure.
#[derive(Debug)]
pub struct SourceError {
    /// The index of the input at fault, if one is.
    pub input: Option<usize>,
    /// What went wrong.
    pub cause: Box<dyn std::error::Error + Send + Sync>,
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for SourceError {
    fn from(cause: E) -> Self {
        Self { input: None, cause: cause.into() }
    }
}

/// For `map_err`, where no one input is at fault.
pub(crate) fn failed(what: &str) -> impl Fn(SourceError) -> Error {
    move |error| Error::Source { what: what.into(), source: error.cause }
}
