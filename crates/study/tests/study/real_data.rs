//! Studies of the real corpora in the folder that `DISSENSUS_DATA` names.
#![allow(clippy::print_stdout, reason = "the figures go into the docs")]

use std::path::{Path, PathBuf};

use dissensus_corpus::Language;
use dissensus_stats::Verdict;
use dissensus_store::Cache;
use dissensus_study::{FileSource, Settings, Study};

use crate::run_afresh;
use crate::stand_in::WordCounter;

fn data() -> PathBuf {
    std::env::var_os("DISSENSUS_DATA").expect("DISSENSUS_DATA should name the data folder").into()
}

#[test]
#[ignore = "needs the ArgKP files"]
fn a_model_that_only_counts_words_does_not_pass_the_gate_on_argkp() {
    let settings =
        Settings::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/argkp/study.toml"))
            .unwrap();
    let passes = |seed: u64, varied: bool| {
        let study =
            Study::load(Settings { seed, ..settings.clone() }, Some(&data()), &Cache::at("unused")).unwrap();
        let mut counter = WordCounter::new(study.corpus().passages());
        counter.varied = varied;
        let results = run_afresh(&study, &counter).results;
        assert_eq!((results.passages, results.design.questions, results.pairs), (336, 28, 1_848));
        results.dense.readings.iter().any(|result| result.verdict == Verdict::Passed)
    };
    assert!(!passes(0, false) && !passes(0, true));
    // One that weights its counts afresh at each layer should pass about as often as chance allows.
    let passed = (100..200).filter(|&seed| passes(seed, true)).count();
    println!("a word counter that varies by layer passes in {passed} of 100 samples");
    assert!(passed <= 10);
}

#[test]
#[ignore = "needs the Song files"]
fn the_song_verdicts_give_the_same_pairs_as_its_stances() {
    let mut settings = Settings::read(&data().join("song/passages-resolved.csv")).unwrap();
    let corpus = |settings: &Settings| {
        Study::load(settings.clone(), None, &Cache::at("unused")).unwrap().corpus().clone()
    };
    let by_stance = corpus(&settings);
    settings.corpus.verdicts = Some(FileSource::Path(data().join("song/annotations/judgments.csv")));
    let (by_stance_pairs, by_verdict) = (by_stance.pairs().unwrap(), corpus(&settings).pairs().unwrap());
    assert_eq!(
        (by_stance.language(), by_stance_pairs.len(), by_verdict.len()),
        (Language::Chinese, 746, 746)
    );
    assert_eq!(by_verdict.iter().filter(|pair| pair.unanimous).count(), 731);
    assert!(
        by_stance_pairs
            .iter()
            .zip(by_verdict)
            .all(|(a, b)| (a.passages, a.different) == (b.passages, b.different))
    );
}
