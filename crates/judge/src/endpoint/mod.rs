//! A chat model behind an OpenAI-compatible address.

mod key;
mod response;
mod settings;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Url, redirect};
use serde_json::json;

use self::key::Key;
pub use self::settings::EndpointSettings;
use crate::{ChatCard, ChatModel, Error, Failure, Reply, Request, Sink};

/// Once this many calls in a row have used up their attempts, the server is taken to be down.
const GIVE_UP_AFTER: usize = 5;

/// A model on a server that the user names. Calls that fail for a passing reason are tried again.
pub struct Endpoint {
    settings: EndpointSettings,
    url: Url,
    key: Option<Key>,
    client: Client,
    has_answered: AtomicBool,
    failed_in_a_row: AtomicUsize,
}

enum Attempt {
    Settled(Result<Reply, Failure>),
    /// With the pause that the server asked for.
    Again(Failure, Option<Duration>),
}

impl Endpoint {
    /// Checks the settings and reads the key. Nothing is sent yet.
    pub fn new(settings: EndpointSettings) -> Result<Self, Error> {
        let url = settings.address()?;
        let key = settings.key_env.as_deref().map(Key::from_environment).transpose()?;
        let written = [("url", &settings.url), ("model", &settings.model), ("name", &settings.name)];
        if let Some((name, _)) =
            written.iter().find(|(_, text)| key.as_ref().is_some_and(|key| key.is_in(text)))
        {
            return Err(Error::Setting { name, problem: "holds the key; take it out" });
        }
        // A redirect would take the key, or at least the passages, to a place that the user never named.
        let client = Client::builder().redirect(redirect::Policy::none()).timeout(settings.timeout);
        let client = if settings::is_loopback(&url) { client.no_proxy() } else { client };
        let client = client.build().map_err(|error| Error::Model(error.into()))?;
        Ok(Self { settings, url, key, client, has_answered: false.into(), failed_in_a_row: 0.into() })
    }

    /// The judge's name.
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    fn call(&self, request: &Request) -> Result<Result<Reply, Failure>, Error> {
        if self.failed_in_a_row.load(Relaxed) >= GIVE_UP_AFTER {
            return Ok(Err(Failure::NotAsked));
        }
        let (body, mut attempt) = (self.body(request), 0);
        loop {
            attempt += 1;
            match self.attempt(&body)? {
                Attempt::Settled(outcome) => {
                    self.failed_in_a_row.store(0, Relaxed);
                    return Ok(outcome);
                }
                Attempt::Again(failure, _) if attempt == self.settings.attempts => {
                    self.failed_in_a_row.fetch_add(1, Relaxed);
                    return Ok(Err(failure));
                }
                Attempt::Again(_, asked) => {
                    thread::sleep(
                        asked.unwrap_or(Duration::from_secs(1 << attempt)).min(self.settings.max_wait),
                    );
                }
            }
        }
    }

    fn body(&self, request: &Request) -> String {
        let EndpointSettings { model, temperature, max_tokens, max_completion_tokens, .. } = &self.settings;
        let messages = [json!({ "role": "user", "content": request.prompt })];
        let mut body = json!({ "model": model, "messages": messages, "stream": false });
        match (max_tokens, max_completion_tokens) {
            (_, Some(limit)) => body["max_completion_tokens"] = json!(limit),
            (Some(limit), _) => body["max_tokens"] = json!(limit),
            _ => body["max_tokens"] = json!(request.max_tokens),
        }
        if let Some(temperature) = temperature {
            body["temperature"] = json!(temperature);
        }
        body.to_string()
    }

    fn attempt(&self, body: &str) -> Result<Attempt, Error> {
        // The client's time-out is for each read. This one is for the whole call.
        let post = self.client.post(self.url.clone()).timeout(self.settings.timeout);
        let post = self.key.iter().fold(post, |post, key| post.header(AUTHORIZATION, key.header.clone()));
        let response = match post.header(CONTENT_TYPE, "application/json").body(body.to_owned()).send() {
            Ok(response) => response,
            Err(error) if error.is_connect() && !self.has_answered.load(Relaxed) => {
                return Err(Error::Unreachable {
                    url: self.url.to_string(),
                    source: error.without_url().into(),
                });
            }
            Err(error) if error.is_timeout() => return Ok(Attempt::Again(Failure::Timeout, None)),
            Err(_) => return Ok(Attempt::Again(Failure::Connection, None)),
        };
        self.has_answered.store(true, Relaxed);
        let (status, key) = (response.status().as_u16(), self.key.as_ref());
        let stop = |remedy| Err(Error::Refused { url: self.url.to_string(), status, remedy });
        match status {
            200..=299 => Ok(match response::reply(response, key) {
                Err(failure @ (Failure::Timeout | Failure::Connection | Failure::Malformed)) => {
                    Attempt::Again(failure, None)
                }
                outcome => Attempt::Settled(outcome),
            }),
            300..=399 => stop("redirects are not followed, so give the final address"),
            401 | 403 if key.is_none() => {
                stop("name the environment variable that holds your key in key_env")
            }
            401 | 403 => stop("check the key, and that it may use this model"),
            402 => stop("check the account's credit"),
            404 | 405 => stop("check the model's name and the address, which usually ends in /v1"),
            408 => Ok(Attempt::Again(Failure::Timeout, None)),
            429 => Ok(Attempt::Again(Failure::RateLimited, retry_after(&response))),
            500.. => Ok(Attempt::Again(Failure::Server { status }, retry_after(&response))),
            _ => Ok(Attempt::Settled(Err(response::rejection(response, key)))),
        }
    }
}

impl ChatModel for Endpoint {
    fn describe(&self) -> Result<ChatCard, Error> {
        let EndpointSettings { model, temperature, max_tokens, max_completion_tokens, attempts, .. } =
            &self.settings;
        let shown = temperature.map_or("default".into(), |temperature| temperature.to_string());
        Ok(ChatCard {
            source: format!("{model} through an endpoint at temperature {shown}"),
            fingerprint: json!([self.url.as_str(), model, temperature, max_tokens, max_completion_tokens])
                .to_string(),
            attempts: *attempts,
        })
    }

    fn reply(&self, requests: &[Request], sink: &mut Sink<'_>) -> Result<(), Error> {
        let (next, sink, stopped) = (AtomicUsize::new(0), Mutex::new(sink), OnceLock::new());
        // After an error no call is begun, and those under way still reach the sink.
        let work = || {
            while stopped.get().is_none() {
                let index = next.fetch_add(1, Relaxed);
                let Some(request) = requests.get(index) else { return };
                let keep = |outcome| sink.lock().unwrap_or_else(PoisonError::into_inner)(index, outcome);
                if let Err(error) = self.call(request).and_then(keep) {
                    stopped.get_or_init(|| error);
                }
            }
        };
        thread::scope(|scope| {
            for _ in 0..self.settings.parallel {
                scope.spawn(work);
            }
        });
        stopped.into_inner().map_or(Ok(()), Err)
    }
}

/// A date in place of seconds asks for the longest pause.
fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok();
    Some(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::MAX))
}
