//! A chat model behind an OpenAI-compatible address.

mod complaint;
mod dialect;
mod key;
mod response;
mod settings;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Url, redirect};
use serde_json::json;

use self::complaint::Complaint;
use self::dialect::Dialect;
use self::key::Key;
pub use self::settings::EndpointSettings;
use crate::{ChatCard, ChatModel, Error, Failure, Reply, Request, Sink};

/// Once this many calls in a row have used up their attempts, the server is taken to be down.
const GIVE_UP_AFTER: usize = 5;
/// No server objects to this, so one that refuses it refuses the settings.
const HARMLESS: &str = "Reply with the word: ready";

/// A model on a server that the user names. Calls that fail for a passing reason are tried again.
pub struct Endpoint {
    settings: EndpointSettings,
    url: Url,
    key: Option<Key>,
    client: Client,
    dialect: Mutex<Dialect>,
    has_answered: AtomicBool,
    failed_in_a_row: AtomicUsize,
}

enum Attempt {
    Settled(Result<Reply, Failure>),
    /// With the pause that the server asked for.
    Again(Failure, Option<Duration>),
    /// The server would not take the request as it was.
    Rejected(Complaint),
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
        let dialect = Dialect::of(&settings).into();
        Ok(Self {
            settings,
            url,
            key,
            client,
            dialect,
            has_answered: false.into(),
            failed_in_a_row: 0.into(),
        })
    }

    /// The judge's name.
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    fn call(&self, request: &Request) -> Result<Result<Reply, Failure>, Error> {
        if self.failed_in_a_row.load(Relaxed) >= GIVE_UP_AFTER {
            return Ok(Err(Failure::NotAsked));
        }
        let mut attempt = 1;
        loop {
            let dialect = self.dialect().clone();
            let outcome = match self.attempt(&dialect.body(&self.settings, request))? {
                Attempt::Settled(outcome) => outcome,
                Attempt::Again(failure, _) if attempt == self.settings.attempts => {
                    self.failed_in_a_row.fetch_add(1, Relaxed);
                    return Ok(Err(failure));
                }
                Attempt::Again(_, asked) => {
                    thread::sleep(
                        asked.unwrap_or(Duration::from_secs(1 << attempt)).min(self.settings.max_wait),
                    );
                    attempt += 1;
                    continue;
                }
                Attempt::Rejected(complaint) if self.adapt(&dialect, &complaint) => continue,
                Attempt::Rejected(complaint) => Err(self.blame(request, &dialect, complaint)?),
            };
            self.failed_in_a_row.store(0, Relaxed);
            return Ok(outcome);
        }
    }

    fn dialect(&self) -> MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the dialect is now another than was `sent`, through this complaint or a parallel call's.
    fn adapt(&self, sent: &Dialect, complaint: &Complaint) -> bool {
        let mut dialect = self.dialect();
        if let Some(next) =
            dialect.adapted(&self.settings, complaint).filter(|_| !complaint.is_of_the_prompt())
        {
            *dialect = next;
        }
        *dialect != *sent
    }

    /// A rejection is one item's failure if its prompt is the cause. Any other would come again, and ends the run.
    fn blame(&self, request: &Request, dialect: &Dialect, complaint: Complaint) -> Result<Failure, Error> {
        let takes_others = || {
            let harmless = Request { prompt: HARMLESS.into(), ..request.clone() };
            Ok::<_, Error>(!matches!(
                self.attempt(&dialect.body(&self.settings, &harmless))?,
                Attempt::Rejected(_)
            ))
        };
        if complaint.is_of_the_prompt() || !complaint.is_of_the_settings() && takes_others()? {
            let words = complaint.words.map(|words| format!(", {words}")).unwrap_or_default();
            return Ok(Failure::Rejected { reason: format!("status {}{words}", complaint.status) });
        }
        let remedy = match complaint {
            _ if complaint.names("api key") => "check the key",
            _ if complaint.names("temperature") => "use temperature=default",
            _ if complaint.names("reasoning_effort") => {
                "give a reasoning_effort that it takes, or leave thinking on"
            }
            _ => "every call would fail so; change the endpoint's settings",
        };
        Err(self.refusal(complaint, remedy))
    }

    fn refusal(&self, Complaint { status, words, .. }: Complaint, remedy: &'static str) -> Error {
        Error::Refused { url: self.url.to_string(), status, said: words, remedy }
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
        let (key, pause) = (self.key.as_ref(), retry_after(&response));
        if response.status().is_success() {
            return Ok(match response::reply(response, key) {
                Err(failure @ (Failure::Timeout | Failure::Connection | Failure::Malformed)) => {
                    Attempt::Again(failure, None)
                }
                outcome => Attempt::Settled(outcome),
            });
        }
        let complaint = response::complaint(response, key);
        let remedy = match complaint.status {
            _ if complaint.is_of_the_account() => "check the account's credit",
            300..=399 => "redirects are not followed, so give the final address",
            401 | 403 if key.is_none() => "name the environment variable that holds your key in key_env",
            401 | 403 => "check the key, and that it may use this model",
            404 | 405 => "check the model's name and the address, which usually ends in /v1",
            408 => return Ok(Attempt::Again(Failure::Timeout, None)),
            429 => return Ok(Attempt::Again(Failure::RateLimited { said: complaint.words }, pause)),
            status @ 500.. => {
                return Ok(Attempt::Again(Failure::Server { status, said: complaint.words }, pause));
            }
            _ => return Ok(Attempt::Rejected(complaint)),
        };
        Err(self.refusal(complaint, remedy))
    }
}

impl ChatModel for Endpoint {
    fn describe(&self) -> Result<ChatCard, Error> {
        let EndpointSettings { model, temperature, max_tokens, max_completion_tokens, attempts, .. } =
            &self.settings;
        let shown =
            self.dialect().temperature.map_or("default".into(), |temperature| temperature.to_string());
        let effort =
            self.settings.reasoning_effort.iter().map(|effort| format!(" with reasoning effort {effort}"));
        let thought: String =
            effort.chain((!self.settings.thinking).then(|| " asked not to think".into())).collect();
        let sampling = json!([self.url.as_str(), model, temperature, max_tokens, max_completion_tokens]);
        Ok(ChatCard {
            source: format!("{model} through an endpoint at temperature {shown}{thought}"),
            fingerprint: format!("{sampling}{thought}"),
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
