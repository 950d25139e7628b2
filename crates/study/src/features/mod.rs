//! The stages after the dense gate: the dictionary check, carry-over, stance features and their trials.

mod check;
mod contrast;
mod holds;
mod pages;
mod reader;
mod results;
mod settings;
mod source;
mod table;

use std::collections::BTreeMap;

use dissensus_corpus::Passage;
use dissensus_stats::{Screen, SparseRows, Verdict};
use dissensus_store::{Cache, sha256, write_atomically};
pub use pages::{FeaturePage, Highlight};
pub use results::*;
pub use settings::{DictionarySettings, TrainSettings};
pub use source::{DictionaryCard, FeatureReadout, FeatureSource};

use self::holds::Trials;
use self::reader::{Place, Reader};
use self::table::{Row, Table};
use crate::pairs::Pairs;
use crate::{Error, Findings, Reading, Study};

impl Study {
    /// Takes this study's `findings` from the dense gate on through the dictionaries, with the
    /// `dictionary` settings or their defaults. `progress` is told each stage as it starts.
    pub fn find_features(
        &self,
        findings: &mut Findings,
        source: &dyn FeatureSource,
        cache: &Cache,
        mut progress: impl FnMut(&str),
    ) -> Result<(), Error> {
        let settings = self.settings.dictionary.clone().unwrap_or_default();
        let dictionaries = source
            .dictionaries()
            .map_err(|error| Error::Source { what: "the dictionaries".into(), source: error.cause })?;
        let (model, gate) = (findings.results.provenance.model.clone(), &findings.results.dense.readings);
        let reader = Reader { study: self, source, model: &model, dictionaries: &dictionaries, cache };
        let passages: Vec<(usize, Passage)> =
            self.reading_order().into_iter().map(|at| (at, self.corpus.passages()[at].clone())).collect();
        // The study's own text is measured even where the plain reading is not asked for.
        let chats = gate
            .iter()
            .filter(|result| result.peak.is_some() && result.reading != Reading::Plain)
            .map(|result| result.reading);
        let readings: Vec<Reading> = [Reading::Plain].into_iter().chain(chats).collect();

        progress("Checking the dictionaries");
        let yes = self.corpus.affirming_stance().map(String::from);
        let mut results =
            FeatureResults { dictionaries: dictionaries.clone(), yes, ..FeatureResults::default() };
        reader.check(&passages, &readings, &settings, &mut results)?;
        results.readings =
            gate.iter().map(|result| check::admit(result, &results.check, settings.exploratory)).collect();

        let places: Vec<Place> =
            results.readings.iter().flat_map(|r| r.layers.iter().map(|&layer| (r.reading, layer))).collect();
        findings.features = FeatureFindings::default();
        if !places.is_empty() {
            progress("Looking for stance features");
            let mut rows: BTreeMap<Place, Vec<Row>> =
                places.iter().map(|&place| (place, vec![Row::default(); passages.len()])).collect();
            reader.each(&passages, &readings, &reader::spread(&places).1, |place, passage, readout| {
                if let Some(rows) = rows.get_mut(&place) {
                    rows[passage] = Row::new(place.0, readout);
                }
            })?;
            let tables: Vec<Table> = rows.into_iter().map(|(place, rows)| Table::new(place, rows)).collect();
            // The gate's controls, the input embeddings among them.
            let pairs = Pairs { covariates: findings.controls.clone(), ..self.pairs.clone() };
            results.carry_over = table::carry_over(self, &self.design(&pairs)?, &tables)?;
            findings.features = self.search(&reader, &pairs, &tables, &settings, &mut results)?;
        }
        findings.results.provenance.settings.dictionary.get_or_insert(settings);
        findings.results.features = Some(results);
        Ok(())
    }

    /// The two parts of the split, ready to screen features from anywhere. It records no use of the held-out part.
    pub fn screen(&self) -> Result<Screen, Error> {
        let [choose, judge] = self.halves(&self.pairs)?;
        self.screen_of(&choose, &judge).map_err(|error| self.explain(error))
    }

    fn halves(&self, pairs: &Pairs) -> Result<[Pairs; 2], Error> {
        let split = self.split()?;
        let half = |part: Vec<usize>| {
            (0..pairs.pairs.len())
                .filter(|&at| part.binary_search(&pairs.pairs[at].question).is_ok())
                .collect::<Vec<_>>()
        };
        Ok([split.choose, split.judge].map(|part| pairs.subset(&half(part))))
    }

    fn screen_of(&self, choose: &Pairs, judge: &Pairs) -> Result<Screen, dissensus_stats::Error> {
        let characters = |passage: &Passage| {
            let mut counts = BTreeMap::new();
            passage
                .text
                .chars()
                .filter(|c| !c.is_whitespace())
                .for_each(|c| *counts.entry(c as u32).or_insert(0.0) += 1.0);
            counts
        };
        let passages = || self.corpus.passages().iter();
        Ok(Screen {
            choose: (choose.design(&self.settings)?, choose.members()),
            judge: (judge.design(&self.settings)?, judge.members()),
            characters: passages().map(characters).collect::<SparseRows>().to_columns(),
            lengths: passages()
                .map(|passage| [(0, passage.text.chars().count() as f32)])
                .collect::<SparseRows>()
                .to_columns(),
            settings: self
                .settings
                .dictionary
                .as_ref()
                .map(|dictionary| dictionary.screen)
                .unwrap_or_default(),
        })
    }

    fn search(
        &self,
        reader: &Reader<'_>,
        pairs: &Pairs,
        tables: &[Table],
        settings: &DictionarySettings,
        results: &mut FeatureResults,
    ) -> Result<FeatureFindings, Error> {
        let [choose, judge] = self.halves(pairs)?;
        let Ok(screen) = self.screen_of(&choose, &judge) else {
            for reading in results.readings.iter_mut().filter(|reading| !reading.layers.is_empty()) {
                reading.reason = Some("one side of the split has too few usable pairs".into());
            }
            return Ok(FeatureFindings {
                tables: tables.iter().map(|table| table.to_findings(Vec::new())).collect(),
                pages: Vec::new(),
            });
        };
        let screening = screen.run(&tables.iter().map(|table| &table.by_feature).collect::<Vec<_>>())?;
        (results.characters_index, results.length_index) =
            (Some(screening.characters), Some(screening.length));

        let (questions, passages) = (self.corpus.questions(), self.corpus.passages());
        let held_out: Vec<_> = self.split()?.judge.into_iter().map(|question| &questions[question]).collect();
        let places: Vec<Place> = tables.iter().map(|table| table.place).collect();
        let frozen: Vec<Vec<u32>> =
            screening.candidates.iter().map(|table| table.iter().map(|c| c.feature).collect()).collect();
        let fingerprints: Vec<&String> = reader.dictionaries.iter().map(|card| &card.fingerprint).collect();
        let analysis = serde_json::json!([
            fingerprints,
            places,
            frozen,
            self.settings.seed,
            self.settings.comparison,
            settings.screen
        ]);
        results.held_out_uses =
            record_use(reader.cache, held_out.iter().map(|question| question.0), &analysis.to_string())?;

        let held_out: Vec<(usize, Passage)> =
            held_out.iter().flat_map(|question| &question.1).map(|&at| (at, passages[at].clone())).collect();
        let trials =
            Trials::new(reader, (&judge, &screen.judge.0), &held_out, &places, settings.screen.beat_share)?;
        let mut found = FeatureFindings::default();
        for ((table, candidates), index) in tables.iter().zip(screening.candidates).zip(screening.indices) {
            let lines = table.to_findings(index);
            for candidate in candidates {
                found.pages.extend(
                    candidate
                        .survives
                        .then(|| reader.page(&lines, candidate.feature, settings.top_lines))
                        .transpose()?,
                );
                results.candidates.push(trials.try_feature(table, candidate)?);
            }
            found.tables.push(lines);
        }
        for reading in results.readings.iter_mut().filter(|reading| !reading.layers.is_empty()) {
            let mut frozen = results
                .candidates
                .iter()
                .filter(|result| result.reading == reading.reading)
                .map(|result| &result.candidate);
            reading.verdict = if frozen.clone().any(|candidate| candidate.survives) {
                Verdict::Passed
            } else if frozen
                .all(|candidate| candidate.held_out.ci[1] < self.settings.comparison.smallest_effect)
            {
                Verdict::Failed
            } else {
                Verdict::Underpowered
            };
        }
        Ok(found)
    }
}

/// Notes an analysis against each held-out question, and returns the most that any has seen. Counting
/// by question means that a new seed or split does not start the count afresh.
fn record_use<'a>(
    cache: &Cache,
    mut questions: impl Iterator<Item = &'a str>,
    analysis: &str,
) -> Result<usize, Error> {
    questions.try_fold(0, |most, question| {
        let folder = cache.folder().join("held-out").join(sha256(question.as_bytes()));
        write_atomically(&folder.join(sha256(analysis.as_bytes())), analysis.as_bytes())?;
        let entries =
            std::fs::read_dir(&folder).map_err(dissensus_store::Error::io("read the folder", &folder))?;
        Ok(entries
            .flatten()
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
            .count()
            .max(most))
    })
}
