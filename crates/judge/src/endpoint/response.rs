//! The bodies that a server sends.

use std::io::{self, Read};

use reqwest::blocking::Response;
use serde_json::Value;

use super::complaint::Complaint;
use super::key::Key;
use crate::{Failure, Reply};

const MAX_BYTES: u64 = 1 << 20;

pub(super) fn reply(response: Response, key: Option<&Key>) -> Result<Reply, Failure> {
    let body = json(response)?;
    let choice = &body["choices"][0];
    let message = choice.get("message").filter(|message| message.is_object()).ok_or(Failure::Malformed)?;
    let text = match &message["content"] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        _ => return Err(Failure::Malformed),
    };
    match choice["finish_reason"].as_str() {
        Some("length" | "max_tokens" | "model_length") => Ok(Reply::CutOff),
        Some("content_filter") => Ok(Reply::Declined),
        Some("error" | "abort") => Err(Failure::Malformed),
        _ if message["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) => Ok(Reply::Declined),
        _ if key.is_some_and(|key| key.is_in(&text)) => Err(Failure::HeldKey),
        _ => Ok(Reply::Text(text)),
    }
}

pub(super) fn complaint(response: Response, key: Option<&Key>) -> Complaint {
    Complaint::new(response.status().as_u16(), &json(response).unwrap_or_default(), key)
}

fn json(response: Response) -> Result<Value, Failure> {
    let is_timeout =
        |error: io::Error| error.downcast::<reqwest::Error>().is_ok_and(|error| error.is_timeout());
    let mut bytes = Vec::new();
    match response.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(is_timeout) {
        Err(true) => Err(Failure::Timeout),
        Err(false) => Err(Failure::Connection),
        Ok(length) if length as u64 > MAX_BYTES => Err(Failure::TooLarge { limit: MAX_BYTES }),
        Ok(_) => serde_json::from_slice(&bytes).map_err(|_| Failure::Malformed),
    }
}
