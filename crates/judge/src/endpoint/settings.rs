//! Where an endpoint is, and how to call it.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use reqwest::Url;

use crate::Error;

const NAMES: [&str; 14] = [
    "url",
    "model",
    "name",
    "key_env",
    "key_over_http",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "thinking",
    "reasoning_effort",
    "timeout",
    "attempts",
    "max_wait",
    "parallel",
];

/// An OpenAI-compatible endpoint. Its text form is `url=URL,model=ID`, with any of the other fields
/// as further `,NAME=VALUE`, and times in seconds.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct EndpointSettings {
    /// The address before `/chat/completions`.
    pub url: String,
    /// The server's name for the model.
    pub model: String,
    /// The judge's name; the model's unless given.
    pub name: String,
    /// The environment variable that holds the key. Without it, no key is sent.
    pub key_env: Option<String>,
    /// Whether the key may go to another machine unencrypted.
    pub key_over_http: bool,
    /// 0 unless given, and then left out for a server that refuses it. `None`, written `default`, is never sent.
    pub temperature: Option<f64>,
    /// Whether the text form gave the temperature, so that even 0 must hold.
    is_temperature_given: bool,
    /// A fixed limit on a reply's tokens, in place of one that doubles when a reply is cut off.
    pub max_tokens: Option<u32>,
    /// The same under its newer name, to which a server that refuses `max_tokens` is switched anyway.
    pub max_completion_tokens: Option<u32>,
    /// False asks a model not to think first, in each of the ways that servers offer.
    pub thinking: bool,
    /// How much it should think, in the server's terms, such as `low`.
    pub reasoning_effort: Option<String>,
    /// The longest that one call may take.
    pub timeout: Duration,
    /// How often a call is tried, and how often a usable reply is asked for.
    pub attempts: usize,
    /// The longest pause before a call is tried again, whatever the server asks for.
    pub max_wait: Duration,
    /// The calls under way at once.
    pub parallel: usize,
}

impl EndpointSettings {
    /// With no key, and the default limits.
    pub fn new(url: impl Into<String>, model: impl Into<String>) -> Self {
        let model = model.into();
        Self {
            url: url.into(),
            name: model.clone(),
            model,
            key_env: None,
            key_over_http: false,
            temperature: Some(0.0),
            max_tokens: None,
            max_completion_tokens: None,
            is_temperature_given: false,
            thinking: true,
            reasoning_effort: None,
            timeout: Duration::from_secs(120),
            attempts: 3,
            max_wait: Duration::from_secs(60),
            parallel: 1,
        }
    }

    /// Checks the settings, and gives the address to post to.
    pub(super) fn address(&self) -> Result<Url, Error> {
        let require =
            |holds: bool, name, problem| holds.then_some(()).ok_or(Error::Setting { name, problem });
        let url = Url::parse(&self.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or(Error::Setting {
            name: "url",
            problem: "must be given, and start with https:// or http://",
        })?;
        require(
            !url.query().is_some_and(|query| query.contains("api-version")),
            "url",
            "is an Azure deployment's; use https://RESOURCE.openai.azure.com/openai/v1, with the deployment's name as the model",
        )?;
        require(
            url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none(),
            "url",
            "may hold no user, password or query; put the key in an environment variable, and name that in key_env",
        )?;
        require(
            self.key_env.is_none() || url.scheme() == "https" || is_loopback(&url) || self.key_over_http,
            "url",
            "would carry the key unencrypted; use https://, or add key_over_http=true on a network that you trust",
        )?;
        require(!self.model.is_empty(), "model", "must be given")?;
        let is_temperature = self.temperature.is_none_or(|temperature| (0.0..=2.0).contains(&temperature));
        require(is_temperature, "temperature", "must be from 0 to 2, or the word default")?;
        let limits = [self.max_tokens, self.max_completion_tokens];
        require(limits.contains(&None), "max_tokens", "cannot be given with max_completion_tokens")?;
        require(!limits.contains(&Some(0)), "limit on tokens", "must be 1 or more")?;
        let day = Duration::from_secs(86_400);
        require(
            !self.timeout.is_zero() && self.timeout <= day,
            "timeout",
            "must be above 0 and at most a day",
        )?;
        require((1..=10).contains(&self.attempts), "attempts", "must be from 1 to 10")?;
        require((1..=64).contains(&self.parallel), "parallel", "must be from 1 to 64")?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        url.set_path(&format!("{base}/chat/completions"));
        Ok(url)
    }

    pub(super) fn has_chosen_temperature(&self) -> bool {
        self.is_temperature_given || self.temperature != Some(0.0)
    }

    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        let seconds = || Duration::try_from_secs_f64(value.parse().ok()?).ok();
        match name {
            "url" => self.url = value.into(),
            "model" => self.model = value.into(),
            "name" => self.name = value.into(),
            "key_env" => self.key_env = Some(value.into()),
            "key_over_http" => self.key_over_http = switch(value)?,
            "temperature" if value == "default" => self.temperature = None,
            "temperature" => self.temperature = Some(value.parse().ok()?),
            "max_tokens" => self.max_tokens = Some(value.parse().ok()?),
            "max_completion_tokens" => self.max_completion_tokens = Some(value.parse().ok()?),
            "thinking" => self.thinking = switch(value)?,
            "reasoning_effort" => self.reasoning_effort = Some(value.into()),
            "timeout" => self.timeout = seconds()?,
            "attempts" => self.attempts = value.parse().ok()?,
            "max_wait" => self.max_wait = seconds()?,
            "parallel" => self.parallel = value.parse().ok()?,
            _ => return None,
        }
        Some(())
    }
}

impl FromStr for EndpointSettings {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (mut settings, mut given) = (Self::new("", ""), Vec::new());
        for (part, setting) in (1..).zip(text.split(',')) {
            let known = |(name, value): (&str, _)| Some((*NAMES.iter().find(|&&n| n == name.trim())?, value));
            let Some((name, value)) = setting.split_once('=').and_then(known) else {
                return Err(Error::UnknownSetting { part, known: NAMES.join(", ") });
            };
            if given.contains(&name) {
                return Err(Error::Setting { name, problem: "is given twice" });
            }
            given.push(name);
            let problem = if ["key_over_http", "thinking"].contains(&name) {
                "must be true or false"
            } else {
                "is not a valid number"
            };
            settings.set(name, str::trim(value)).ok_or(Error::Setting { name, problem })?;
        }
        settings.is_temperature_given = given.contains(&"temperature");
        if !given.contains(&"name") {
            settings.name = settings.model.clone();
        }
        Ok(settings)
    }
}

fn switch(value: &str) -> Option<bool> {
    match value.to_lowercase().as_str() {
        "true" | "on" => Some(true),
        "false" | "off" => Some(false),
        _ => None,
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
