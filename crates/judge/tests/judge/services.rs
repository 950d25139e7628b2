//! Servers that refuse as the real services do, in the shapes of their errors.

use dissensus_judge::{Blinding, Endpoint, Error, Panel};
use serde_json::{Value, json};

use crate::endpoint::{judge, one_pair};
use crate::mock::{Call, Mock, completion, response};
use crate::{Scratch, corpus, rows, truth};

const VERDICTS: [&str; 6] = ["same", "different", "different", "different", "different", "same"];

fn openai_error(status: u16, message: &str, param: Option<&str>, code: &str) -> String {
    let error = json!({"message": message, "type": "invalid_request_error", "param": param, "code": code});
    response(status, "", &json!({"error": error}).to_string())
}

/// OpenAI's reasoning models, which check one field at a time. `efforts` are those that the model takes.
fn reasoning_model(efforts: &'static [&str]) -> Mock {
    Mock::start(move |call, _| {
        let has = |field: &str| call.body.get(field);
        let refuse = |field, code, message: &str| openai_error(400, message, Some(field), code);
        if has("chat_template_kwargs").is_some() {
            refuse("chat_template_kwargs", "unknown_parameter", "Unknown parameter: 'chat_template_kwargs'.")
        } else if has("max_tokens").is_some() {
            let message = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
            refuse("max_tokens", "unsupported_parameter", message)
        } else if has("temperature").is_some_and(|temperature| *temperature != 1.0) {
            let message = "Unsupported value: 'temperature' does not support 0 with this model. Only the default (1) value is supported.";
            refuse("temperature", "unsupported_value", message)
        } else if has("reasoning_effort").is_some_and(|effort| efforts.iter().all(|taken| effort != taken)) {
            let message = format!(
                "Unsupported value: 'reasoning_effort' does not support that with this model. Supported values are: {efforts:?}."
            );
            refuse("reasoning_effort", "unsupported_value", &message)
        } else {
            thoughtful(call, has("reasoning_effort").is_none(), "max_completion_tokens", 600)
        }
    })
}

/// Its thinking counts against the limit.
fn thoughtful(call: &Call, thinks: bool, limit: &str, thought: u64) -> String {
    match call.body[limit].as_u64().unwrap() {
        limit if thinks && limit < thought => completion("", "length"),
        _ => completion(truth(call.prompt()), "stop"),
    }
}

fn source(mock: &Mock, settings: &str, scratch: &Scratch) -> String {
    let endpoint = Endpoint::new(format!("url={},name=n,{settings}", mock.url).parse().unwrap()).unwrap();
    let mut panel = Panel::of_pairs(&corpus(1), &Blinding::default()).unwrap();
    panel.add_model("n", &endpoint, &scratch.cache(), |_| {}).unwrap();
    rows(&panel.table())[1][5].clone()
}

#[test]
fn the_defaults_give_way_once_and_the_table_says_so_even_from_the_cache() {
    let (mock, scratch) = (reasoning_model(&["low"]), Scratch::new());
    assert_eq!(judge(&corpus(1), &mock, "model=m", &scratch).unwrap(), VERDICTS);
    // Two refusals, and then each pair is cut off once before its limit doubles.
    assert_eq!(mock.calls().len(), 2 + 2 * 6);
    assert!(source(&mock, "model=m", &scratch).ends_with("at temperature default"));
    assert_eq!(mock.calls().len(), 14);
    assert_eq!(judge(&corpus(1), &mock, "model=m,parallel=4", &Scratch::new()).unwrap(), VERDICTS);

    let anthropic = Mock::start(|call, _| match call.body.get("temperature") {
        Some(_) => {
            openai_error(400, "`temperature` is deprecated for this model.", None, "invalid_request_error")
        }
        None => completion(truth(call.prompt()), "stop"),
    });
    assert_eq!(judge(&corpus(1), &anthropic, "model=m", &scratch).unwrap(), VERDICTS);
    assert!(anthropic.calls().len() == 7 && anthropic.calls()[6].body["max_tokens"] == 512);
}

#[test]
fn a_temperature_that_the_user_chose_does_not_give_way() {
    for temperature in ["0", "0.7"] {
        let settings = format!("model=m,temperature={temperature}");
        let said =
            judge(&corpus(1), &reasoning_model(&[]), &settings, &Scratch::new()).unwrap_err().to_string();
        assert!(said.contains("Only the default (1)") && said.contains("temperature=default"), "{said}");
    }
}

#[test]
fn an_error_that_will_repeat_stops_the_run_in_the_server_s_words() {
    let gemini =
        json!([{"error": {"code": 400, "message": "API key not valid.", "status": "INVALID_ARGUMENT"}}]);
    let fastapi = json!({"detail": [{"loc": ["body", "stream"], "msg": "Extra inputs are not permitted"}]});
    for (reply, words, calls) in [
        (response(400, "", &gemini.to_string()), "API key not valid", 1),
        (
            openai_error(429, "You exceeded your current quota.", None, "insufficient_quota"),
            "your current quota",
            1,
        ),
        (openai_error(400, "Your credit balance is too low.", None, ""), "balance is too low", 1),
        (openai_error(404, "The model `m` does not exist.", None, "model_not_found"), "does not exist", 1),
        // Words that are not known cost one harmless call more.
        (response(422, "", &fastapi.to_string()), "Extra inputs", 2),
        (response(400, "", r#"{"error": "that model is asleep"}"#), "asleep", 2),
    ] {
        let mock = Mock::start(move |_, _| reply.clone());
        let error = judge(&corpus(2), &mock, "model=m", &Scratch::new()).unwrap_err();
        assert!(matches!(error, Error::Refused { .. }) && error.to_string().contains(words), "{error}");
        assert_eq!(mock.calls().len(), calls, "{words}");
    }
}

#[test]
fn a_prompt_that_is_refused_in_unknown_words_fails_alone() {
    let mock = Mock::start(|call, _| match call.prompt() {
        prompt if prompt.len() < 40 => completion("ready", "stop"),
        prompt if truth(prompt) == "same" => {
            openai_error(400, "The input is unwelcome.", None, "inspection_failed")
        }
        _ => completion("different", "stop"),
    });
    let refused = "the prompt was not taken: status 400, The input is unwelcome.";
    let expected = VERDICTS.map(|verdict| if verdict == "same" { refused } else { verdict });
    assert_eq!(judge(&corpus(1), &mock, "model=m", &Scratch::new()).unwrap(), expected);
}

#[test]
fn a_lasting_rate_limit_keeps_the_server_s_words() {
    let mock = Mock::start(|_, _| openai_error(429, "Limit 3 a minute.", None, "rate_limit_exceeded"));
    let causes = judge(&one_pair(), &mock, "model=m,max_wait=0.01", &Scratch::new()).unwrap();
    assert_eq!(causes, ["rate limited (Limit 3 a minute.)"]);
}

#[test]
fn thinking_is_turned_off_in_whichever_way_the_server_knows() {
    let thinking_unless = |is_off: fn(&Value) -> bool| {
        Mock::start(move |call, _| thoughtful(call, !is_off(&call.body), "max_tokens", 9_999))
    };
    let ollama = thinking_unless(|body| body["reasoning_effort"] == "none");
    let vllm = thinking_unless(|body| body["chat_template_kwargs"]["enable_thinking"] == false);
    let scratch = Scratch::new();
    assert_eq!(judge(&one_pair(), &ollama, "model=m", &scratch).unwrap(), ["the reply was cut off"]);
    let without_reasoning = Mock::start(|call, _| {
        let unknown: Vec<_> = ["chat_template_kwargs", "reasoning_effort"]
            .into_iter()
            .filter(|field| call.body.get(field).is_some())
            .collect();
        match unknown[..] {
            [] => completion(truth(call.prompt()), "stop"),
            _ => openai_error(
                400,
                &format!("Unrecognized request arguments supplied: {}", unknown.join(", ")),
                None,
                "",
            ),
        }
    });
    for mock in [ollama, vllm, reasoning_model(&["none", "low"]), without_reasoning] {
        assert_eq!(judge(&corpus(1), &mock, "model=m,thinking=false", &scratch).unwrap(), VERDICTS);
        assert!(source(&mock, "model=m,thinking=false", &scratch).ends_with("asked not to think"));
    }

    let must_think = reasoning_model(&["minimal"]);
    let said = judge(&corpus(1), &must_think, "model=m,thinking=false", &scratch).unwrap_err().to_string();
    assert!(said.contains("minimal") && said.contains("give a reasoning_effort"), "{said}");
    assert_eq!(
        judge(&corpus(1), &must_think, "model=m,reasoning_effort=minimal", &scratch).unwrap(),
        VERDICTS
    );
}
