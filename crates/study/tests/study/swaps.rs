//! What the study asks of a source of features, and what it refuses of one.

use std::cell::RefCell;

use dissensus_corpus::Language;
use dissensus_store::Cache;
use dissensus_study::{
    DictionaryCard, DictionarySettings, Error, FeatureReadout, FeatureSource, Findings, Input, Reading,
    Settings, SourceError, Swap, SwappedAnswers,
};

use crate::features::PlantedFeatures;
use crate::stand_in::{Planted, text_of};
use crate::{passages, run_afresh, study};

/// The planted features, changed on their way out. It notes each swap's block, features and random sets.
struct Watched {
    planted: PlantedFeatures,
    change: fn(&str, &mut FeatureReadout),
    swaps: RefCell<Vec<Asked>>,
}

type Asked = (usize, Vec<u32>, Vec<Vec<u32>>);

impl FeatureSource for Watched {
    fn dictionaries(&self) -> Result<Vec<DictionaryCard>, SourceError> {
        self.planted.dictionaries()
    }

    fn read(
        &self,
        inputs: &[Input<'_>],
        layers: &[usize],
        every_token: bool,
    ) -> Result<Vec<Vec<FeatureReadout>>, SourceError> {
        let mut by_layer = self.planted.read(inputs, layers, every_token)?;
        for (input, readout) in by_layer.iter_mut().flat_map(|readouts| inputs.iter().zip(readouts)) {
            (self.change)(text_of(input), readout);
        }
        Ok(by_layer)
    }

    fn reference_text(&self, language: Language, tokens: usize) -> Result<Vec<String>, SourceError> {
        self.planted.reference_text(language, tokens)
    }

    fn swap(&self, swap: &Swap<'_>) -> Result<Option<[SwappedAnswers; 2]>, SourceError> {
        self.swaps.borrow_mut().push((swap.layer, swap.features.to_vec(), swap.random.to_vec()));
        Ok(None)
    }
}

fn find(change: fn(&str, &mut FeatureReadout)) -> Result<(Findings, Vec<Asked>), Error> {
    let (passages, folder) = (passages(36), tempfile::tempdir().unwrap());
    let (readings, dictionary) = (vec![Reading::Forced], Some(DictionarySettings::default()));
    let study = study(passages.clone(), Settings { readings, dictionary, ..Settings::default() });
    let mut findings = run_afresh(&study, &Planted::new(&passages));
    let source = Watched { planted: PlantedFeatures(passages), change, swaps: RefCell::default() };
    study.find_features(&mut findings, &source, &Cache::at(folder.path()), |_, _, _| {})?;
    Ok((findings, source.swaps.into_inner()))
}

#[test]
fn the_random_sets_fire_about_as_often_as_the_features_that_they_stand_for() {
    // The stance features fire in over half the passages. Of the others, only the last hundred now do.
    let (findings, swaps) = find(|_, readout| {
        let values: Vec<(u32, f32)> = readout.features.row(0).to_vec();
        let is_on = |feature: u32| values.iter().any(|&(own, _)| own == feature);
        let own = values
            .iter()
            .copied()
            .filter(|&(feature, _)| feature < 6 || (feature < 200 && is_on(feature + 1)));
        let common = (200..300).filter(|&feature| !is_on(feature)).map(|feature| (feature, 1.0));
        readout.features = [own.chain(common).collect::<Vec<_>>()].into_iter().collect();
    })
    .unwrap();
    let (layer, features, random) = swaps.iter().find(|swap| swap.0 == 3).unwrap();
    let table = findings.features.tables.iter().find(|table| table.layer == *layer).unwrap();
    let rate = |feature: u32| table.passages.column(feature).len() as f64 / findings.passages.len() as f64;
    assert_eq!((features.len(), random.len()), (3, 19));
    for (&feature, &other) in random.iter().flat_map(|set| features.iter().zip(set)) {
        assert!(!features.contains(&other) && (rate(feature) - rate(other)).abs() < 0.1, "{feature} {other}");
    }
}

#[test]
fn a_passage_whose_features_are_not_finite_is_named() {
    let spoil = |text: &str, readout: &mut FeatureReadout| {
        if text.split('#').nth(1) == Some("41") {
            readout.reconstruction[0] = f32::NAN;
        }
    };
    let said = find(spoil).unwrap_err().to_string();
    assert!(said.contains(&format!("passage {:?}", passages(36)[41].id)), "{said}");
}
