//! `generation_config.json` against what Transformers generates with it.

use std::collections::BTreeMap;

use dissensus_model::{Error, Model, Sampling};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{copy_of, fixture, open};

const PROMPTS: [&[u32]; 2] = [&[3, 1, 4, 1, 5, 9, 2, 6], &[7]];
const DRAWS: usize = 4_000;

#[derive(Deserialize)]
struct Case {
    config: Value,
    replies: Option<Vec<Vec<u32>>>,
    #[serde(default)]
    shares: Vec<(u32, f64)>,
}

fn with_config(config: &Value) -> (Model, tempfile::TempDir) {
    let folder = copy_of("chat/qwen3");
    std::fs::write(folder.path().join("generation_config.json"), config.to_string()).unwrap();
    (open(folder.path()).unwrap(), folder)
}

#[test]
fn every_rule_gives_the_same_tokens_or_the_same_distribution() {
    let frozen = std::fs::read_to_string(fixture("chat/sampling.jsonl")).unwrap();
    assert!(frozen.lines().count() > 20);
    for line in frozen.lines() {
        let Case { config, replies, shares } = serde_json::from_str(line).unwrap();
        let (model, _folder) = with_config(&config);
        if let Some(replies) = replies {
            assert_eq!(
                model.generate(&PROMPTS, model.usual_sampling(16, 0), |id| model.is_stop(id)).unwrap(),
                replies,
                "{config}"
            );
            continue;
        }
        let mut counts: BTreeMap<u32, f64> = BTreeMap::new();
        for id in
            model.generate(&[PROMPTS[0]; DRAWS], model.usual_sampling(1, 0), |_| false).unwrap().concat()
        {
            *counts.entry(id).or_default() += 1.0;
        }
        // Each token that may be drawn is due 14 times or more.
        assert!(counts.keys().eq(shares.iter().map(|(id, _)| id)), "{config}");
        for (id, share) in shares {
            let due = share * DRAWS as f64;
            assert!((counts[&id] - due).abs() < 4.5 * due.sqrt(), "{config}: token {id}");
        }
    }
}

#[test]
fn a_rule_that_is_not_implemented_is_refused_by_name_and_can_be_left_out() {
    for config in [json!({"num_beams": 4}), json!({"stop_strings": ["a"]}), json!({"suppress_tokens": "all"})]
    {
        let (model, _folder) = with_config(&config);
        let usual = model.usual_sampling(2, 0);
        let refusal = model.generate(&PROMPTS, usual, |_| false).unwrap_err();
        assert!(matches!(&refusal, Error::GenerationRule { .. }), "{refusal}");
        assert!(
            ["num_beams", "stop_strings", "\"all\""].iter().any(|name| refusal.to_string().contains(name))
        );
        let [without, plain] = [Sampling { model_rules: false, ..usual }, Sampling::greedy(2)];
        assert_eq!(
            model.generate(&PROMPTS, without, |_| false).unwrap(),
            model.generate(&PROMPTS, plain, |_| false).unwrap()
        );
    }
}
