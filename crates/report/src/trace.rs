//! A generation with the views of its activations: its file, and the page that shows it.

use std::collections::BTreeMap;
use std::path::Path;

use dissensus_store::write_atomically;
use serde::{Deserialize, Serialize};

use crate::{Error, templates};

/// One generation, token by token.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// [`FORMAT_VERSION`](Self::FORMAT_VERSION) when it was made.
    pub format_version: u32,
    /// The program and its version.
    pub software: String,
    /// The model's name.
    pub model: String,
    /// The model's fingerprint.
    pub fingerprint: String,
    /// The user's prompt.
    pub prompt: String,
    /// How the tokens were chosen.
    pub sampling: serde_json::Value,
    /// The block whose output is captured and described.
    pub block: usize,
    /// What each view comes from.
    pub sources: Sources,
    /// The prompt's and the reply's, by position.
    pub tokens: Vec<TraceToken>,
    /// Why the reply ended: `stop`, `length`, or [`STOPPED`](Self::STOPPED). Absent while it runs.
    pub end: Option<String>,
    /// The words that can be pinned with no model at hand.
    #[serde(default)]
    pub words: Vec<TraceWord>,
    /// What is known of the features that are active in it.
    #[serde(default)]
    pub features: BTreeMap<u32, TraceFeature>,
    /// What its stances are measured from: `study` or `all questions`.
    pub stance_centre: Option<String>,
    /// The position that its page opens at.
    pub chosen: Option<usize>,
    /// The word that its page opens with.
    pub pinned: Option<String>,
}

/// A word's strength along a trace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceWord {
    /// The word, in lower case.
    pub word: String,
    /// The tokens that spell it. Their logits are averaged.
    pub ids: Vec<u32>,
    /// For each block of the strip and each position, how far that logit stands above its median over the trace, in
    /// tenths of a robust standard deviation, from 0 to 255.
    pub strengths: Vec<Vec<u8>>,
}

/// What a feature responds to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceFeature {
    /// Its name, and who gave it.
    pub name: Option<[String; 2]>,
    /// Its top lines in another text: what comes before the token, the token, and what follows.
    pub lines: Vec<[String; 3]>,
}

/// The axis on which a reply is placed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AxisSource {
    /// The id of its study's run.
    pub run: String,
    /// The reading that it is in.
    pub reading: String,
    /// The block that it reads.
    pub block: usize,
    /// The stance toward which it points.
    pub toward: String,
    /// How its test ended.
    pub verdict: String,
    /// The question that the reply is placed on, if that is not the prompt.
    pub question: Option<String>,
}

/// The artefacts behind a trace's views.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    /// The natural language autoencoder.
    pub pair: Option<String>,
    /// Whether that is the toy.
    pub is_toy: bool,
    /// The Jacobian lens. Without one, the words are the logit lens's.
    pub lens: Option<String>,
    /// The blocks at which words are read.
    pub lens_blocks: Vec<usize>,
    /// The dictionary, and the site that it reads.
    pub dictionary: Option<[String; 2]>,
    /// The blocks at which a pinned word is read.
    #[serde(default)]
    pub strip_blocks: Vec<usize>,
    /// A study's axis.
    pub axis: Option<AxisSource>,
}

/// A token, and the views of the model's state after consuming it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TraceToken {
    /// The token.
    pub id: u32,
    /// The characters that it completes.
    pub text: String,
    /// `prompt`, `marker`, `thinking` or `answer`.
    pub part: String,
    /// The length of the captured state.
    pub norm: f32,
    /// At each of the lens's blocks, the likeliest words with their probabilities. Parts of characters are left out,
    /// but for the token that follows, which then stands as an empty word.
    pub words: Vec<Vec<(String, f32)>>,
    /// The strongest active features, with their values.
    pub features: Vec<(u32, f32)>,
    /// If the state was described.
    pub description: Option<TraceDescription>,
    /// If it ends a sentence, the position of the latest sentences on the axis.
    pub stance: Option<f64>,
}

/// What the verbalizer made of one state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TraceDescription {
    /// The text in pieces, each with whether it is a name that the transcript lacks. Empty if there is a problem.
    pub pieces: Vec<(String, bool)>,
    /// Why there is no description.
    pub problem: Option<String>,
    /// The state's cosine with the text's reconstruction.
    pub cosine: Option<f64>,
    /// The same with the descriptions of other positions.
    pub swapped_cosine: Option<f64>,
}

impl Trace {
    /// The version of the format in which a trace is saved.
    pub const FORMAT_VERSION: u32 = 2;
    /// The end of a reply that its reader stopped.
    pub const STOPPED: &str = "stopped";

    /// Opens a trace's file.
    pub fn read(file: &Path) -> Result<Self, Error> {
        let refuse = |problem: String| Error::NotTrace { file: file.to_owned(), problem };
        let bytes = std::fs::read(file).map_err(dissensus_store::Error::io("read", file))?;
        let json: serde_json::Value =
            serde_json::from_slice(&bytes).map_err(|error| refuse(error.to_string()))?;
        match json["format_version"].as_u64() {
            Some(found) if found > Self::FORMAT_VERSION.into() => {
                Err(refuse(format!("its format version, {found}, is of a later release")))
            }
            _ => serde_json::from_value(json).map_err(|error| refuse(error.to_string())),
        }
    }

    /// Writes it as JSON.
    pub fn save(&self, file: &Path) -> Result<(), Error> {
        Ok(write_atomically(file, serde_json::to_string(self).unwrap_or_default().as_bytes())?)
    }

    /// One page that needs no network.
    pub fn page(&self) -> Result<String, Error> {
        render(Some(self))
    }

    /// The same page with no trace, which asks the server that it came from.
    pub fn live_page() -> Result<String, Error> {
        render(None)
    }
}

fn render(trace: Option<&Trace>) -> Result<String, Error> {
    let context = minijinja::context! {
        title => "Two views of a thinking model",
        live => trace.is_none(),
        data => templates::script_data(&trace),
        own_style => include_str!("../assets/think.css"),
        script => [include_str!("../assets/think.js"), include_str!("../assets/think-strip.js"), include_str!("../assets/think-save.js")].concat(),
        live_script => include_str!("../assets/think-live.js"),
    };
    Ok(templates::render("think.html", context)?)
}
