//! What a model's publisher says of generating with it.

use dissensus_store::Repository;
use serde_json::Value;

use super::Sampling;
use crate::error::read_json;
use crate::{Error, Model};

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings(Value);

impl Settings {
    /// From `generation_config.json`, or else the older keys of `config.json`.
    pub(crate) fn read(repository: &Repository) -> Result<Self, Error> {
        let file = repository.optional_file("generation_config.json")?;
        Ok(Self(read_json(&file.map_or_else(|| repository.file("config.json"), Ok)?)?))
    }
}

impl Model {
    /// Whether a token ends a reply: one of the model's `eos_token_id`, or if it names none, any special token.
    pub fn is_stop(&self, id: u32) -> bool {
        match &self.settings.0["eos_token_id"] {
            Value::Null => self.tokenizer().is_ok_and(|tokenizer| tokenizer.is_special(id)),
            Value::Array(ids) => ids.iter().any(|stop| *stop == id),
            stop => *stop == id,
        }
    }

    /// The publisher's temperature, `top_k` and `top_p`; greedy unless they ask for sampling.
    pub fn usual_sampling(&self, max_tokens: usize, seed: u64) -> Sampling {
        let settings = &self.settings.0;
        Sampling {
            temperature: if settings["do_sample"] == true {
                settings["temperature"].as_f64().unwrap_or(1.0)
            } else {
                0.0
            },
            top_k: settings["top_k"].as_u64().unwrap_or(0) as usize,
            top_p: settings["top_p"].as_f64().unwrap_or(1.0),
            ..Sampling::drawn(max_tokens, seed)
        }
    }
}
