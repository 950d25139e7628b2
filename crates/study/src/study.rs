//! A corpus with its settings and its pairs.

use std::collections::HashSet;

use dissensus_corpus::{Corpus, Language, Passage, Sorting};
use dissensus_stats::{CosineDistance, Estimate, Gap};
use ndarray::{Array2, ArrayView2};

use crate::pairs::Pairs;
use crate::{Error, Findings, InputFile, Prompts, Settings};

/// A corpus, paired and ready to be read.
pub struct Study {
    pub(crate) settings: Settings,
    pub(crate) corpus: Corpus,
    pub(crate) language: Language,
    pub(crate) prompts: Prompts,
    pub(crate) pairs: Pairs,
    pub(crate) inputs: Vec<InputFile>,
    /// Named texts to check dictionaries on.
    pub(crate) references: Vec<(String, Vec<String>)>,
    pub(crate) training_texts: Vec<String>,
    pub(crate) lens_texts: Vec<String>,
    pub(crate) sorting: Vec<Sorting>,
    /// The passages that the sample left out.
    pub(crate) unsampled: Vec<Passage>,
    /// The texts of the works that no passage cites.
    pub(crate) uncited: Vec<String>,
}

impl Study {
    /// A study of a corpus made in code, sampled as the settings say. [`load`](Self::load) reads tables.
    pub fn new(mut corpus: Corpus, mut settings: Settings) -> Result<Self, Error> {
        settings.validate()?;
        settings.readings.sort_unstable();
        settings.readings.dedup();
        let cited: HashSet<&String> =
            corpus.passages().iter().filter_map(|passage| passage.work.as_ref()).collect();
        let uncited = corpus.works().iter().filter(|work| !cited.contains(&work.id));
        let uncited = uncited.map(|work| work.text.clone()).collect();
        if settings.corpus.cited_only {
            corpus = corpus.with_cited_works_only();
        }
        if settings.passages_alone {
            corpus = corpus.without_context();
        }
        let controls = [corpus.controls(), &settings.corpus.controls].concat();
        let corpus = corpus.with_controls(&controls)?;
        let (whole, corpus) = (corpus.passages(), corpus.sample(settings.sample, settings.seed));
        let sampled: HashSet<&String> = corpus.passages().iter().map(|passage| &passage.text).collect();
        let unsampled = whole.iter().filter(|passage| !sampled.contains(&passage.text)).cloned().collect();
        let language = settings.language.unwrap_or_else(|| corpus.language());
        let prompts = Prompts::new(language, &settings.prompts)?;
        let (inputs, references, training_texts) = (Vec::new(), Vec::new(), Vec::new());
        let study = Self {
            pairs: Pairs::of(&corpus)?,
            settings,
            corpus,
            language,
            prompts,
            inputs,
            references,
            training_texts,
            lens_texts: Vec::new(),
            sorting: Vec::new(),
            unsampled,
            uncited,
        };
        study.check_pairings()?;
        study.grid_pair()?;
        Ok(study)
    }

    /// The settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The passages, after any sampling.
    pub fn corpus(&self) -> &Corpus {
        &self.corpus
    }

    /// The number of pairs that they form.
    pub fn pair_count(&self) -> usize {
        self.pairs.pairs.len()
    }

    /// The prompts in use.
    pub fn prompts(&self) -> &Prompts {
        &self.prompts
    }

    /// Their language.
    pub fn language(&self) -> Language {
        self.language
    }

    /// The tables that were read.
    pub fn inputs(&self) -> &[InputFile] {
        &self.inputs
    }

    /// Runs the comparison on named states from anywhere, each `[passages, width]` in the corpus's
    /// order. There is no model, and so no control for input embeddings.
    pub fn compare_states(&self, states: &[(String, ArrayView2<'_, f32>)]) -> Result<Vec<Estimate>, Error> {
        Ok(self.design(&self.pairs)?.compare(self.gaps(states)?.view())?)
    }

    pub(crate) fn design(&self, pairs: &Pairs) -> Result<dissensus_stats::Design, Error> {
        pairs.design(&self.settings).map_err(|error| self.explain(error))
    }

    /// The pairs with the gate's controls, the input embeddings among them.
    pub(crate) fn controlled_pairs(&self, findings: &Findings) -> Pairs {
        Pairs { covariates: findings.controls.clone(), ..self.pairs.clone() }
    }

    /// Adds the tables' names to what is wrong with their pairs.
    pub(crate) fn explain(&self, source: dissensus_stats::Error) -> Error {
        let names: Vec<String> = self.inputs.iter().map(|input| input.path.display().to_string()).collect();
        Error::Design {
            tables: if names.is_empty() { "this corpus".into() } else { names.join(", ") },
            source,
        }
    }

    pub(crate) fn gaps(&self, states: &[(String, ArrayView2<'_, f32>)]) -> Result<Array2<f64>, Error> {
        let (members, expected) = (self.pairs.members(), self.corpus.passages().len());
        let mut gaps = Array2::zeros((members.len(), states.len()));
        for ((name, states), mut column) in states.iter().zip(gaps.columns_mut()) {
            if states.nrows() != expected {
                return Err(Error::StateRows { name: name.clone(), found: states.nrows(), expected });
            }
            let values = CosineDistance.of_pairs(states.view(), &members).map_err(|error| match error {
                dissensus_stats::Error::BadRow { row, problem } => {
                    Error::BadState { name: name.clone(), row, passage: self.name_passage(row), problem }
                }
                other => other.into(),
            })?;
            column.assign(&values);
        }
        Ok(gaps)
    }

    pub(crate) fn name_passage(&self, index: usize) -> String {
        let place = self.corpus.place(index).map(|place| format!(" ({place})")).unwrap_or_default();
        format!("passage {:?}{place}", self.corpus.passages()[index].id)
    }
}
