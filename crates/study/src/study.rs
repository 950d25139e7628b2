//! A corpus with its settings and its pairs.

use std::collections::HashSet;

use dissensus_corpus::{Control, Corpus, Language, Passage, Sorting};
use dissensus_stats::{CosineDistance, Covariate, Estimate, Gap};
use ndarray::{Array2, ArrayView2};

use crate::load::Files;
use crate::pairs::Pairs;
use crate::{CorpusSettings, Error, Findings, InputFile, Prompts, Settings};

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
    /// Any texts for dictionaries and lenses that the settings name are read here too.
    pub fn new(corpus: Corpus, settings: Settings) -> Result<Self, Error> {
        Self::of(corpus, settings)?.with_files(Files::default(), "")
    }

    pub(crate) fn of(mut corpus: Corpus, mut settings: Settings) -> Result<Self, Error> {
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
        let CorpusSettings { columns, controls, yes, .. } = &settings.corpus;
        let named: Vec<Control> = controls.iter().map(|control| columns.resolve(control)).collect();
        let controls = [corpus.controls(), &named, &columns.controls(&corpus)].concat();
        corpus = corpus.with_controls(&controls)?;
        if let Some(yes) = yes {
            corpus = corpus.with_yes(yes)?;
        }
        let has_poles = corpus.oppositions().iter().any(|opposition| opposition.pole_is_yes.is_some());
        if let (true, None, stances @ [_, ..]) = (has_poles, corpus.affirming_stance(), &corpus.stances()[..])
        {
            let problem =
                format!("must say which of {stances:?} answers yes, since the oppositions have poles");
            return Err(Error::Setting { name: "corpus.yes", problem });
        }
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

    /// The same with the study's control for input embeddings, given each passage's mean embedding.
    pub fn compare_states_beside(
        &self,
        embeddings: &(String, ArrayView2<'_, f32>),
        states: &[(String, ArrayView2<'_, f32>)],
    ) -> Result<Vec<Estimate>, Error> {
        let pairs = self.with_embeddings(self.gaps(std::slice::from_ref(embeddings))?);
        Ok(self.design(&pairs)?.compare(self.gaps(states)?.view())?)
    }

    pub(crate) fn with_embeddings(&self, gaps: Array2<f64>) -> Pairs {
        let mut pairs = self.pairs.clone();
        let values = gaps.into_iter().collect();
        pairs.covariates.push(Covariate { name: "embeddings".into(), values, match_on: false });
        pairs
    }

    pub(crate) fn design(&self, pairs: &Pairs) -> Result<dissensus_stats::Design, Error> {
        pairs.dense_design(&self.settings).map_err(|error| self.explain(error))
    }

    /// The pairs with the gate's controls, the input embeddings among them.
    pub(crate) fn controlled_pairs(&self, findings: &Findings) -> Pairs {
        Pairs { covariates: findings.controls.clone(), ..self.pairs.clone() }
    }

    /// Adds the tables' names to what is wrong with their pairs.
    pub(crate) fn explain(&self, source: dissensus_stats::Error) -> Error {
        let names: Vec<String> = self.inputs.iter().map(|input| input.path.display().to_string()).collect();
        let tables = if names.is_empty() { "this corpus".into() } else { names.join(", ") };
        let is_confounded = source == dissensus_stats::Error::Confounded;
        match is_confounded.then(|| self.inseparable_controls().into_iter().next()).flatten() {
            Some(control) => Error::ControlIsStance { tables, control },
            None => Error::Design { tables, source },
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
