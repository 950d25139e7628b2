//! A corpus with its settings, and the order of the stages.

use std::collections::HashSet;

use dissensus_corpus::{Corpus, Language, Passage, Sorting};
use dissensus_stats::{CosineDistance, Covariate, Estimate, Gap};
use dissensus_store::{Cache, public_name, sha256};
use ndarray::{Array2, ArrayView2, Axis};

use crate::pairs::Pairs;
use crate::readings::{Reader, States};
use crate::{
    Error, FORMAT_VERSION, Findings, InputFile, ModelCard, Prompts, Provenance, Reading, ReadingGaps,
    Results, Settings, StateSource, dense,
};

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

type Objections = Vec<(Reading, Option<String>)>;

/// How far the reading has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// The passages in all.
    pub passages: usize,
    /// Those read so far.
    pub read: usize,
    /// Those of them that came from the cache.
    pub from_cache: usize,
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

    /// Reads the passages and runs the dense gate. What is in `cache` is not computed again.
    pub fn run(
        &self,
        source: &dyn StateSource,
        cache: &Cache,
        mut progress: impl FnMut(Progress),
    ) -> Result<Findings, Error> {
        let (reader, objections) = self.reader(source)?;
        let Reader { card, layers, readings, .. } = &reader;
        let mut states = reader.read(cache, &mut progress)?;
        let mut pairs = self.pairs.clone();
        let embeddings = self.layer_gaps("the input embeddings", &states.remove(0), &[0])?;
        pairs.covariates.push(Covariate {
            name: "embeddings".into(),
            values: embeddings.into_iter().collect(),
            match_on: false,
        });
        let design = self.design(&pairs)?;

        let (mut gaps, mut answers) = (Vec::new(), None);
        for (&reading, states) in readings.iter().zip(states) {
            let values = self.layer_gaps(&format!("the {reading} reading"), &states, layers)?;
            gaps.push(ReadingGaps { reading, gaps: values, adjusted: Vec::new() });
            if reading == Reading::Forced {
                answers = Some(dense::answer_probabilities(&states.answers, self.prompts.yes.len()));
            }
        }
        let stage = dense::Stage { objections: &objections, layers };
        let views: Vec<_> = gaps.iter().map(|gaps| gaps.gaps.view()).collect();
        let gate = stage.gate(&design, &views, &views)?;
        for (gaps, peak) in gaps.iter_mut().zip(gate.readings.iter().filter_map(|result| result.peak)) {
            gaps.adjusted = design.adjusted_gaps(
                gaps.gaps.index_axis(Axis(1), layers.partition_point(|&layer| layer < peak)),
            )?;
        }
        let results = Results {
            format_version: FORMAT_VERSION,
            passages: self.corpus.passages().len(),
            pairs: pairs.pairs.len(),
            design: self.summarize(&pairs, Some(&design))?,
            unanimous: stage.gate_on_unanimous(&pairs, &self.settings, &gaps)?,
            forced: answers
                .as_ref()
                .map(|answers| dense::forced_answers(&design, &pairs, answers))
                .transpose()?,
            dense: gate,
            features: None,
            lens: None,
            history: None,
            replications: Vec::new(),
            pairings: self.gate_by_pairing(&stage, &design, &gaps)?,
            provenance: self.provenance(card.clone()),
        };
        let mut findings = Findings::new(results, &self.corpus, pairs, &design, gaps, answers);
        findings.results.history = self.history(&findings);
        Ok(findings)
    }

    /// The reader of all that can be read, and each reading asked for with the reason if it cannot.
    pub(crate) fn reader<'a>(
        &'a self,
        source: &'a dyn StateSource,
    ) -> Result<(Reader<'a>, Objections), Error> {
        // A design that cannot be tested is refused before the long stage, not after it.
        self.summarize(&self.pairs, Some(&self.design(&self.pairs)?))?;
        let card = source
            .describe()
            .map_err(|error| Error::Source { what: "the model".into(), source: error.cause })?;
        let layers = self.settings.layers_of(card.blocks)?;
        let objections: Objections = self
            .settings
            .readings
            .iter()
            .map(|&reading| (reading, self.objection(source, reading)))
            .collect();
        let readings: Vec<Reading> =
            objections.iter().filter(|(_, why)| why.is_none()).map(|(reading, _)| *reading).collect();
        if readings.is_empty() {
            let reasons =
                objections.iter().filter_map(|(reading, why)| Some(format!("{reading}: {}", why.as_ref()?)));
            return Err(Error::NothingRan { reasons: reasons.collect::<Vec<_>>().join("; ") });
        }
        Ok((Reader { study: self, source, card, layers, readings }, objections))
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

    fn objection(&self, source: &dyn StateSource, reading: Reading) -> Option<String> {
        let passages = self.corpus.passages();
        let mut objections =
            passages.iter().map(|passage| source.objection(&self.prompts.input(reading, passage)));
        let (first, why) = objections.by_ref().enumerate().find_map(|(index, why)| Some((index, why?)))?;
        let about_the_model = first == 0 && objections.all(|other| other.as_ref() == Some(&why));
        Some(if about_the_model { why } else { format!("passage {:?}: {why}", passages[first].id) })
    }

    fn layer_gaps(&self, what: &str, states: &States, layers: &[usize]) -> Result<Array2<f64>, Error> {
        let names = layers.iter().map(|layer| format!("{what}, block {layer}"));
        self.gaps(&names.zip(states.values.outer_iter()).collect::<Vec<_>>())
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

    fn provenance(&self, card: ModelCard) -> Provenance {
        let mut provenance = Provenance {
            id: String::new(),
            software: dissensus_store::SOFTWARE.into(),
            model: ModelCard { name: public_name(&card.name), ..card },
            inputs: self
                .inputs
                .iter()
                .map(|input| InputFile { path: Default::default(), ..input.clone() })
                .collect(),
            language: self.language,
            prompts: self.prompts.clone(),
            settings: self.settings.clone().without_folders(),
        };
        provenance.id =
            sha256(serde_json::json!([provenance, self.corpus.passages()]).to_string().as_bytes())[..12]
                .to_owned();
        provenance
    }
}
