//! The swap, on `fixtures/planted`: it answers by the passage's `+` and `-`, and never reads `*` or `/`.

use dissensus::corpus::{Corpus, Passage};
use dissensus::dict::{Dictionary, Parameters, Sparsity, Target};
use dissensus::stats::Verdict;
use dissensus::study::{DictionarySettings, Reading, Settings, Shifts, Study, SwapResult};
use dissensus::tch::{Tensor, kind::FLOAT_CPU};

use crate::{find, letters, model};

/// Each way along each axis is a feature. Those of the axes in `blind` never fire.
fn axes(layer: usize, blind: &[i64]) -> Dictionary {
    let decoder = Tensor::cat(&[Tensor::eye(16, FLOAT_CPU), -Tensor::eye(16, FLOAT_CPU)], 0);
    let mut dictionary = Dictionary::new(Parameters {
        encoder: decoder.index_fill(1, &Tensor::from_slice(blind), 0.0),
        encoder_bias: Tensor::zeros(32, FLOAT_CPU),
        decoder,
        decoder_bias: Tensor::zeros(16, FLOAT_CPU),
        sparsity: Sparsity::JumpRelu(Tensor::from(0.0_f32)),
    })
    .unwrap();
    dictionary.card.sites = Ok(Target::ResidPost.sites(layer));
    dictionary
}

/// The swaps of the two best features, which are one axis's two ways.
fn swaps(readings: &[Reading], dictionary: Dictionary, yes: &str) -> Vec<SwapResult> {
    let passage = |n: usize| {
        let letters = letters(n, 20 + n * n % 13);
        Passage {
            stance: Some(["yes", "no"][n % 2].into()),
            ..Passage::new(
                n.to_string(),
                format!("Q{}", n / 6),
                format!("{letters}{}", ["++**", "--//"][n % 2]),
            )
        }
    };
    let features =
        DictionarySettings { exploratory: true, followed_anyway: 2, swapped_pairs: 1, ..Default::default() };
    let mut settings =
        Settings { readings: readings.to_vec(), dictionary: Some(features), ..Settings::default() };
    (settings.prompts.yes, settings.prompts.no) = (Some(vec![yes.into()]), Some(vec!["N".into()]));
    let study = Study::new(Corpus::new((0..90).map(passage).collect()).unwrap(), settings).unwrap();
    find(&study, &model("planted"), dictionary).results.features.unwrap().swaps
}

fn shares(Shifts { gap, features, state, .. }: &Shifts) -> [f64; 2] {
    [features.value / gap, state.value / gap]
}

#[test]
fn a_feature_that_the_answer_rests_on_passes_and_one_that_only_goes_with_it_fails() {
    let readings = [Reading::Plain, Reading::Forced];
    let [used, idle] = [[2], [1]].map(|blind| swaps(&readings, axes(0, &blind), "Y").remove(0));
    assert_eq!(
        (used.verdict, idle.verdict, used.reading),
        (Verdict::Passed, Verdict::Failed, Reading::Plain),
        "{used:?} {idle:?}"
    );
    assert!(!used.features.is_empty() && !idle.features.is_empty());
    assert!(
        used.features.iter().all(|feature| feature % 16 == 1)
            && idle.features.iter().all(|feature| feature % 16 == 2)
    );
    let [used, idle] = [used, idle].map(|swap| shares(&swap.shifts.unwrap()));
    assert!(
        (used[0] - 1.0).abs() < 0.1 && idle[0].abs() < 0.02 && (idle[1] - 1.0).abs() < 0.1,
        "{used:?} {idle:?}"
    );
}

#[test]
fn at_the_reply_the_last_state_is_the_whole_answer() {
    let swap = swaps(&[Reading::Forced], axes(1, &[4]), "Y").remove(0);
    let [features, state] = shares(swap.shifts.as_ref().unwrap());
    assert!(swap.verdict == Verdict::Passed && features > 0.95 && (state - 1.0).abs() < 1e-4, "{swap:?}");
}

#[test]
fn without_the_forced_reading_it_says_so() {
    let swap = swaps(&[Reading::Plain], axes(0, &[2]), "Y").remove(0);
    assert_eq!(
        (swap.verdict, swap.reason.as_deref()),
        (Verdict::CouldNotRun, Some("it needs the forced reading"))
    );
}

#[test]
fn an_answer_of_several_tokens_is_scored_whole() {
    let [one, two] = ["Y", "YY"]
        .map(|yes| swaps(&[Reading::Plain, Reading::Forced], axes(0, &[2]), yes).remove(0).shifts.unwrap());
    // Y against N moves twice as fast as Y alone, and a second Y adds about a third such part.
    assert!((two.gap / one.gap - 1.5).abs() < 0.05 && (shares(&two)[0] - 1.0).abs() < 0.1, "{one:?} {two:?}");
}
