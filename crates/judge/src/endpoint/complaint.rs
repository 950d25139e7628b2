//! What a server says when it will not take a request, and what that means for the others.

use serde_json::Value;

use super::key::Key;

const MAX_MESSAGE: usize = 300;
/// Words for a prompt that is too long or is filtered, from OpenAI, Azure, Anthropic, Gemini, vLLM and llama.cpp.
const OF_THE_PROMPT: [&str; 11] = [
    "context length",
    "context size",
    "context window",
    "too long",
    "too many tokens",
    "token count",
    "content filter",
    "content policy",
    "content management policy",
    "invalid prompt",
    "flagged",
];
/// OpenAI gives an empty account the status of a rate limit.
const OF_THE_ACCOUNT: [&str; 4] =
    ["insufficient quota", "insufficient balance", "credit balance", "billing hard limit"];
/// Gemini answers a bad key with 400.
const OF_THE_SETTINGS: [&str; 6] =
    ["api key", "unsupported", "not support", "unrecognized", "invalid model", "model not found"];

pub(super) struct Complaint {
    pub status: u16,
    /// The server's message, unless it shows the key.
    pub words: Option<String>,
    /// Its message, code, type and parameter, in lower case and with spaces for underscores.
    searchable: String,
}

impl Complaint {
    pub(super) fn new(status: u16, body: &Value, key: Option<&Key>) -> Self {
        // Gemini wraps its errors in a list.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").unwrap_or(body);
        let message = [&error["message"], error, &error["detail"]]
            .into_iter()
            .find_map(Value::as_str)
            .map(String::from);
        // FastAPI lists what is wrong with each field.
        let message = message
            .or_else(|| error.get("detail").map(Value::to_string))
            .filter(|message| !message.trim().is_empty());
        let labels = ["code", "type", "param"].map(|label| error[label].as_str().unwrap_or_default());
        let searchable = format!("{} {}", message.as_deref().unwrap_or_default(), labels.join(" "));
        let safe = message.filter(|message| !key.is_some_and(|key| key.is_partly_in(message)));
        Self {
            status,
            words: safe.map(|message| format!("{:.MAX_MESSAGE$}", message.replace(char::is_control, " "))),
            searchable: searchable.to_lowercase().replace(['_', '\n'], " "),
        }
    }

    pub(super) fn names(&self, field: &str) -> bool {
        self.searchable.contains(&field.replace('_', " "))
    }

    pub(super) fn is_of_the_prompt(&self) -> bool {
        self.status == 413 || OF_THE_PROMPT.iter().any(|words| self.names(words))
    }

    pub(super) fn is_of_the_account(&self) -> bool {
        self.status == 402 || OF_THE_ACCOUNT.iter().any(|words| self.names(words))
    }

    pub(super) fn is_of_the_settings(&self) -> bool {
        OF_THE_SETTINGS.iter().any(|words| self.names(words))
    }
}
