//! The fields of a request that one server takes and another refuses.

use serde_json::{Value, json};

use super::EndpointSettings;
use super::complaint::Complaint;
use crate::Request;

/// It starts as what most servers take, and gives way where the user has not chosen.
#[derive(Clone, PartialEq)]
pub(super) struct Dialect {
    limit_name: &'static str,
    pub temperature: Option<f64>,
    /// Turns thinking off on OpenAI, Gemini and Ollama.
    reasoning_effort: Option<String>,
    /// Whether to turn it off in the chat template, as vLLM, SGLang and llama.cpp do.
    tells_template: bool,
}

impl Dialect {
    pub(super) fn of(settings: &EndpointSettings) -> Self {
        Self {
            limit_name: if settings.max_completion_tokens.is_some() {
                "max_completion_tokens"
            } else {
                "max_tokens"
            },
            temperature: settings.temperature,
            reasoning_effort: settings
                .reasoning_effort
                .clone()
                .or((!settings.thinking).then(|| "none".into())),
            tells_template: !settings.thinking,
        }
    }

    pub(super) fn body(&self, settings: &EndpointSettings, request: &Request) -> String {
        let limit = settings
            .max_tokens
            .or(settings.max_completion_tokens)
            .map_or(request.max_tokens, |limit| limit as usize);
        let fields = [
            ("model", Some(json!(settings.model))),
            ("messages", Some(json!([{"role": "user", "content": request.prompt}]))),
            ("stream", Some(json!(false))),
            (self.limit_name, Some(json!(limit))),
            ("temperature", self.temperature.map(Value::from)),
            ("reasoning_effort", self.reasoning_effort.clone().map(Value::from)),
            ("chat_template_kwargs", self.tells_template.then(|| json!({"enable_thinking": false}))),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect::<Value>().to_string()
    }

    /// The same without what the server complains of, if that is ours to change.
    pub(super) fn adapted(&self, settings: &EndpointSettings, complaint: &Complaint) -> Option<Self> {
        let mut next = self.clone();
        if complaint.names("max_tokens")
            && (complaint.names("max_completion_tokens") || complaint.is_of_the_settings())
        {
            next.limit_name = "max_completion_tokens";
        }
        if complaint.names("temperature") && !settings.has_chosen_temperature() {
            next.temperature = None;
        }
        next.tells_template &= !complaint.names("chat_template_kwargs");
        // A model that knows the field and refuses the value cannot stop thinking, and the user must hear of that.
        if complaint.names("reasoning_effort")
            && settings.reasoning_effort.is_none()
            && !complaint.names("supported values")
        {
            next.reasoning_effort = None;
        }
        (next != *self).then_some(next)
    }
}
