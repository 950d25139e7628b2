//! What a model's publisher says of generating with it.

use std::path::PathBuf;

use dissensus_store::Repository;
use serde_json::{Map, Value};

use super::Sampling;
use super::rules::Rules;
use crate::error::read_json;
use crate::{Error, Model};

/// Transformers' own, where a model names none.
const TOP_K: u64 = 50;
/// The keys that would change the tokens and are not implemented, each with the number at which it does nothing.
const UNSUPPORTED: [(&str, Option<f64>); 11] = [
    ("num_beams", Some(1.0)),
    ("penalty_alpha", Some(0.0)),
    ("guidance_scale", Some(1.0)),
    ("encoder_repetition_penalty", Some(1.0)),
    ("encoder_no_repeat_ngram_size", Some(0.0)),
    ("top_h", None),
    ("dola_layers", None),
    ("exponential_decay_length_penalty", None),
    ("force_words_ids", None),
    ("stop_strings", None),
    ("watermarking_config", None),
];

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    file: PathBuf,
    /// An object with no null in it, or null for a model with no files.
    keys: Value,
}

impl Settings {
    /// From `generation_config.json`, or else the older keys of `config.json`.
    pub(crate) fn read(repository: &Repository) -> Result<Self, Error> {
        let file = repository
            .optional_file("generation_config.json")?
            .map_or_else(|| repository.file("config.json"), Ok)?;
        let mut outer: Map<String, Value> = read_json(&file)?;
        let inner = outer.remove("text_config").and_then(|inner| inner.as_object().cloned());
        let keys = inner.into_iter().flatten().chain(outer).filter(|(_, value)| !value.is_null()).collect();
        Ok(Self { file, keys: Value::Object(keys) })
    }

    pub(super) fn rules(&self) -> Result<Rules, Error> {
        let refuse = |problem| Error::GenerationRule { file: self.file.clone(), problem };
        let is_asked = |&&(key, idle): &&(&str, Option<f64>)| {
            self.keys.get(key).is_some_and(|value| idle.is_none() || value.as_f64() != idle)
        };
        match UNSUPPORTED.iter().find(is_asked) {
            Some((key, _)) => Err(refuse(format!("it sets {key}, which is not implemented"))),
            None if self.keys.is_null() => Ok(Rules::default()),
            None => serde_json::from_value(self.keys.clone()).map_err(|error| refuse(error.to_string())),
        }
    }
}

impl Model {
    /// Whether a token ends a reply: one of the model's `eos_token_id`, or if it names none, any special token.
    pub fn is_stop(&self, id: u32) -> bool {
        match &self.settings.keys["eos_token_id"] {
            Value::Null => self.tokenizer().is_ok_and(|tokenizer| tokenizer.is_special(id)),
            Value::Array(ids) => ids.iter().any(|stop| *stop == id),
            stop => *stop == id,
        }
    }

    /// What the publisher asks for, with Transformers' defaults for the rest: greedy, unless they ask for sampling.
    pub fn usual_sampling(&self, max_tokens: usize, seed: u64) -> Sampling {
        let keys = &self.settings.keys;
        let number = |key: &str, usual: f64| keys[key].as_f64().unwrap_or(usual);
        Sampling {
            repetition_penalty: number("repetition_penalty", 1.0),
            model_rules: true,
            temperature: if keys["do_sample"] == true { number("temperature", 1.0) } else { 0.0 },
            top_k: keys["top_k"].as_u64().unwrap_or(TOP_K) as usize,
            // There, 0 keeps the likeliest token alone.
            top_p: number("top_p", 1.0).clamp(f32::MIN_POSITIVE.into(), 1.0),
            min_p: number("min_p", 0.0),
            ..Sampling::drawn(max_tokens, seed)
        }
    }

    /// The publisher's `max_new_tokens`, if they give one.
    pub fn usual_max_tokens(&self) -> Option<usize> {
        self.settings.keys["max_new_tokens"].as_u64().map(|tokens| tokens as usize)
    }
}
