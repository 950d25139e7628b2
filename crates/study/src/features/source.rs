//! What a study needs of a model's dictionaries.

use std::ops::Range;

use dissensus_corpus::Language;
use dissensus_stats::{Fit, SparseRows};
use serde::{Deserialize, Serialize};

use crate::{Input, SeedConsistency, SourceError};

/// Turns text into features, with one dictionary for each of some layers.
pub trait FeatureSource {
    /// The dictionaries, shallowest first. It is called once in a run.
    fn dictionaries(&self) -> Result<Vec<DictionaryCard>, SourceError>;

    /// The files of the dictionaries that were trained for this study, each with a relative name for the report's
    /// copy. It is called last.
    fn made(&self) -> Vec<(String, std::path::PathBuf)> {
        Vec::new()
    }

    /// For each of `layers`, a readout for each input. A plain input is read at each of its text's
    /// tokens; a chat at the last position before the reply or, with `every_token`, at all that follow
    /// the template's opening.
    fn read(
        &self,
        inputs: &[Input<'_>],
        layers: &[usize],
        every_token: bool,
    ) -> Result<Vec<Vec<FeatureReadout>>, SourceError>;

    /// At least this many tokens of ordinary text, for a reference that is not a file.
    fn reference_text(&self, language: Language, tokens: usize) -> Result<Vec<String>, SourceError>;

    /// A block's dictionary beside those that other seeds give, if it can be trained again. `progress` is told
    /// what is being done, how much of it, and of how much.
    fn other_seeds(
        &self,
        _layer: usize,
        _progress: &mut dyn FnMut(&str, usize, usize),
    ) -> Result<Option<SeedConsistency>, SourceError> {
        Ok(None)
    }

    /// Each prompt's answers with the other's values put in, if this source can intervene.
    fn swap(&self, _swap: &Swap<'_>) -> Result<Option<[SwappedAnswers; 2]>, SourceError> {
        Ok(None)
    }
}

/// A dictionary's identity and size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DictionaryCard {
    /// The block that it reads.
    pub layer: usize,
    /// What to call it.
    pub name: String,
    /// Cached features are reused while this and the model stay the same.
    pub fingerprint: String,
    /// Its number of features.
    pub features: usize,
    /// The sites that it reads and predicts.
    pub sites: [String; 2],
    /// The L0 that it declares.
    pub declared_l0: Option<f64>,
    /// For one trained for this study, its recipe and its held-out figures.
    pub training: Option<serde_json::Value>,
}

/// What one dictionary made of one input.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FeatureReadout {
    /// The text that the tokens come from.
    pub text: String,
    /// Each token's bytes in it.
    pub spans: Vec<Range<usize>>,
    /// Each token's active features.
    pub features: SparseRows,
    /// How well the tokens were reconstructed, with the mean of their targets.
    pub fit: Fit,
    /// The mean of their reconstructions.
    pub reconstruction: Vec<f32>,
}

/// Two passages whose values are to be exchanged, each in its forced prompt.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Swap<'a> {
    /// The prompts.
    pub inputs: [Input<'a>; 2],
    /// The passages' bytes in their messages, if the means over those are exchanged. Otherwise it is the
    /// values at the last position before the reply.
    pub passages: Option<[Range<usize>; 2]>,
    /// The dictionary's block.
    pub layer: usize,
    /// Its features.
    pub features: &'a [u32],
    /// As many others in each set. A set gets the same changes in value, scaled to the same length in all.
    pub random: &'a [Vec<u32>],
}

/// For one prompt of a [`Swap`], the log-probability of each answer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SwappedAnswers {
    /// With nothing changed.
    pub clean: Vec<f32>,
    /// With the other passage's values of the features.
    pub features: Vec<f32>,
    /// With all of its activation at the dictionary's target.
    pub target: Vec<f32>,
    /// With its whole state after the block.
    pub state: Vec<f32>,
    /// With each random set changed instead.
    pub random: Vec<Vec<f32>>,
}
