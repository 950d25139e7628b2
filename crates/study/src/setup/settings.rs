//! What a `study.toml` holds.

use dissensus_corpus::{Language, Sample};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AxisSettings, CorpusSettings, DictionarySettings, Error, LensSettings, Pairing, PromptSettings, Reading,
    Replication,
};

/// The model of a study that names none.
const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM3-3B";

/// Every choice in a study. All of them are recorded in its results.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The version of the file's format.
    pub format_version: u32,
    /// The report's heading.
    pub title: String,
    /// Where the passages and their labels come from. The report shows it under the heading.
    pub note: String,
    /// Sentences for the report's section on limits, such as what was labelled by a model.
    pub limits: Vec<String>,
    /// A Hub id or a folder.
    pub model: String,
    /// A branch, tag or commit on the Hub.
    pub revision: Option<String>,
    /// Seeds the sample, the split, the folds and the sign flips.
    pub seed: u64,
    /// The prompts' language; that of the passages if absent.
    pub language: Option<Language>,
    /// The ways in which the model reads each passage.
    pub readings: Vec<Reading>,
    /// The blocks whose outputs are compared; all if absent. Block 0 is always added, as the baseline.
    pub layers: Option<Vec<usize>>,
    /// Read each passage without the rest of its work, even where the corpus has that.
    pub passages_alone: bool,
    /// Deal each question's stances out again at random, for a control in which nothing is to be found.
    pub shuffle_stances: bool,
    /// Author pairings to report by name. The first is the central one.
    pub pairings: Vec<Pairing>,
    /// The tables.
    pub corpus: CorpusSettings,
    /// How much of them to use.
    pub sample: Sample,
    /// Prompts in place of the standard ones.
    pub prompts: PromptSettings,
    /// The statistics.
    pub comparison: dissensus_stats::Settings,
    /// The stance axis, and what follows it.
    pub axis: AxisSettings,
    /// The questions set aside for choosing features.
    pub split: SplitSettings,
    /// The dictionaries. Without them, a study looks for no features.
    pub dictionary: Option<DictionarySettings>,
    /// The lens, if the study has one.
    pub lens: Option<LensSettings>,
    /// The same study again, with other models or dictionaries.
    pub replications: Vec<Replication>,
}

/// How the questions divide into a part to choose features on and a part to judge them on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SplitSettings {
    /// The share of questions drawn to choose on.
    pub share: f64,
    /// The questions to choose on, in place of a draw.
    pub choose: Option<Vec<String>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            format_version: crate::FORMAT_VERSION,
            title: "Stance study".into(),
            note: String::new(),
            limits: Vec::new(),
            model: DEFAULT_MODEL.into(),
            revision: None,
            seed: 0,
            language: None,
            readings: Reading::ALL.into(),
            layers: None,
            passages_alone: false,
            shuffle_stances: false,
            axis: AxisSettings::default(),
            pairings: Vec::new(),
            corpus: CorpusSettings::default(),
            sample: Sample::default(),
            prompts: PromptSettings::default(),
            comparison: dissensus_stats::Settings::default(),
            split: SplitSettings::default(),
            dictionary: None,
            lens: None,
            replications: Vec::new(),
        }
    }
}

impl Default for SplitSettings {
    fn default() -> Self {
        Self { share: 0.35, choose: None }
    }
}

impl Settings {
    /// With this model. A revision belongs to the model that it was given for, and goes with it.
    #[must_use]
    pub fn with_model(self, model: String) -> Self {
        Self { revision: self.revision.filter(|_| model == self.model), model, ..self }
    }

    /// With some keys of a study file set otherwise. A table keeps the keys that `changes` leaves out.
    pub fn changed_by(self, changes: Value) -> Result<Self, Error> {
        fn merge(own: &mut Value, changes: Value) {
            match changes {
                Value::Object(changes) if own.is_object() => {
                    changes.into_iter().for_each(|(key, value)| merge(&mut own[key], value));
                }
                whole => *own = whole,
            }
        }
        let mut all = serde_json::json!(self);
        merge(&mut all, changes);
        serde_json::from_value(all)
            .map_err(|error| Error::Setting { name: "given", problem: format!("cannot be used: {error}") })
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let refuse = |name, problem: &str| Err(Error::Setting { name, problem: problem.into() });
        if self.readings.is_empty() {
            return refuse("readings", "is empty; name at least one of plain, asked, claim and forced");
        }
        if !(0.0..1.0).contains(&self.split.share) {
            return refuse("split.share", "must be at least 0 and under 1");
        }
        self.axis.validate()?;
        self.dictionary.iter().try_for_each(DictionarySettings::validate)?;
        (0..self.replications.len())
            .filter_map(|index| self.replication(index))
            .try_for_each(|other| other.validate())?;
        Ok(self.comparison.validate()?)
    }

    /// The statistics' settings, with the study's seed.
    pub(crate) fn statistics(&self) -> dissensus_stats::Settings {
        dissensus_stats::Settings { seed: self.seed, ..self.comparison }
    }

    /// The search's settings, or their defaults in a study without dictionaries.
    pub(crate) fn screen(&self) -> dissensus_stats::ScreenSettings {
        self.dictionary.as_ref().map(|dictionary| dictionary.screen).unwrap_or_default()
    }

    /// The blocks to read, ascending from 0.
    pub fn layers_of(&self, blocks: usize) -> Result<Vec<usize>, Error> {
        let mut layers = self.layers.clone().unwrap_or_else(|| (0..blocks).collect());
        layers.push(0);
        layers.sort_unstable();
        layers.dedup();
        match layers.last() {
            Some(deepest) if *deepest >= blocks => Err(Error::Setting {
                name: "layers",
                problem: format!(
                    "names block {deepest}, but the model's {blocks} blocks are numbered from 0"
                ),
            }),
            _ => Ok(layers),
        }
    }
}
