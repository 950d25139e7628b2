//! The model's own chat template, rendered as Transformers renders it.

use std::path::PathBuf;

use dissensus_store::Repository;
use minijinja::{Environment, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Error;
use crate::error::read_json;

/// A template is a program from the model's publisher; this many steps end one that would not.
const FUEL: u64 = 5_000_000;

/// One turn of a conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: String,
    /// What was said.
    pub content: String,
}

impl Message {
    /// A turn of the user's.
    pub fn user(content: impl Into<String>) -> Self {
        Self { role: "user".into(), content: content.into() }
    }
}

/// Choices that a chat template may offer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ChatOptions {
    /// Whether a model that can think aloud should; the template's own default if absent.
    pub thinking: Option<bool>,
}

pub(super) struct ChatTemplate {
    source: String,
    /// `bos_token` and its like.
    variables: Map<String, Value>,
    environment: std::sync::OnceLock<Environment<'static>>,
}

impl ChatTemplate {
    pub(super) fn open(repository: &Repository, files: &mut Vec<PathBuf>) -> Result<Option<Self>, Error> {
        let mut find = |name| -> Result<Option<PathBuf>, Error> {
            Ok(repository.optional_file(name)?.inspect(|file| files.push(file.clone())))
        };
        let mut json =
            |name| find(name)?.map_or(Ok(Map::new()), |file| read_json::<Map<String, Value>>(&file));
        let mut settings = json("special_tokens_map.json")?;
        settings.extend(json("tokenizer_config.json")?.into_iter().filter(|(_, value)| !value.is_null()));
        // Multimodal checkpoints may keep the template with their processor.
        let in_json = match settings.remove("chat_template") {
            None => json("chat_template.json")?.remove("chat_template"),
            found => found,
        };
        let source = match (find("chat_template.jinja")?, in_json) {
            (Some(file), _) => {
                Some(std::fs::read_to_string(&file).map_err(dissensus_store::Error::io("read", &file))?)
            }
            (None, Some(Value::String(source))) => Some(source),
            (None, Some(Value::Array(named))) => named
                .iter()
                .find(|entry| entry["name"] == "default")
                .and_then(|entry| entry["template"].as_str())
                .map(String::from),
            (None, _) => None,
        };
        let spelling = |(name, token): (String, Value)| {
            Some((name, json!(token.as_str().or(token["content"].as_str())?)))
        };
        let variables =
            settings.into_iter().filter(|(name, _)| name.ends_with("_token")).filter_map(spelling).collect();
        Ok(source.map(|source| Self { source, variables, environment: std::sync::OnceLock::new() }))
    }

    pub(super) fn mentions(&self, spelling: &str) -> bool {
        self.source.contains(spelling)
    }

    pub(super) fn render(&self, messages: &[Message], options: ChatOptions) -> Result<String, Error> {
        let mut variables = self.variables.clone();
        let replying = messages.last().is_none_or(|last| last.role != "assistant");
        let given = [
            ("messages", json!(messages)),
            ("add_generation_prompt", json!(replying)),
            ("tools", Value::Null),
        ];
        variables.extend(given.map(|(name, value)| (name.to_owned(), value)));
        variables.extend(options.thinking.map(|thinking| ("enable_thinking".to_owned(), json!(thinking))));
        Ok(self.environment()?.get_template("chat")?.render(variables)?)
    }

    /// Compiled on first use, so that a template we cannot parse does not stand in the way of plain text.
    ///
    /// There is no `strftime_now`: a prompt must not change from day to day, and Llama 3.2 then uses
    /// a fixed date.
    fn environment(&self) -> Result<&Environment<'static>, Error> {
        if let Some(environment) = self.environment.get() {
            return Ok(environment);
        }
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| -> Result<(), minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_template_owned("chat", self.source.clone())?;
        Ok(self.environment.get_or_init(|| environment))
    }
}
