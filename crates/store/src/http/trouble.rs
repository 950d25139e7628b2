//! Why a request failed, and whether to make it again.

use std::io;
use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use super::header;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("no answer came")]
    NoAnswer(#[source] reqwest::Error),
    #[error("the server answered {status}{}", explanation(headers))]
    Status { status: StatusCode, headers: Box<HeaderMap> },
    #[error("the download was cut or stalled after {received} bytes")]
    Cut { received: u64, has_advanced: bool },
    #[error("the server's answer cannot be used: {0}")]
    Unexpected(&'static str),
    #[error("the token holds characters that no token has; check HF_TOKEN")]
    BadToken,
    #[error(transparent)]
    Disk(#[from] io::Error),
}

impl From<reqwest::Error> for Trouble {
    /// Without the address, which for a CDN is signed.
    fn from(error: reqwest::Error) -> Self {
        Self::NoAnswer(error.without_url())
    }
}

impl Trouble {
    pub(super) fn may_pass(&self) -> bool {
        match self {
            Self::NoAnswer(_) | Self::Cut { .. } => true,
            Self::Status { status, .. } => matches!(status.as_u16(), 408 | 429 | 500..),
            _ => false,
        }
    }

    pub(super) fn stated_wait(&self) -> Option<Duration> {
        let Self::Status { headers, .. } = self else { return None };
        stated_wait(headers)
    }
}

/// From the Hub's `RateLimit: "resolvers";r=0;t=55` if no request remains, or else from `Retry-After`.
fn stated_wait(headers: &HeaderMap) -> Option<Duration> {
    let seconds =
        |text: &str| text.trim().parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
    let limit = |name| {
        header(headers, "ratelimit")?.split([';', ',']).find_map(|part| part.trim().strip_prefix(name))
    };
    limit("t=").filter(|_| limit("r=") == Some("0")).and_then(seconds).or_else(|| {
        let after = header(headers, "retry-after")?;
        seconds(after)
            .or_else(|| httpdate::parse_http_date(after).ok()?.duration_since(SystemTime::now()).ok())
    })
}

fn explanation(headers: &HeaderMap) -> String {
    let message = header(headers, "x-error-message").map(|message| format!(" ({message:.200})"));
    let wait = stated_wait(headers).map(|wait| format!(", and asks for a wait of {} s", wait.as_secs()));
    message.into_iter().chain(wait).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_the_spent_limit_s_or_else_retry_after() {
        let wait = |pairs: &[(&'static str, &str)]| {
            let headers = pairs.iter().map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            stated_wait(&headers.collect()).map(|wait| wait.as_secs())
        };
        assert_eq!(wait(&[("ratelimit", "\"resolvers\";r=0;t=55"), ("retry-after", "7")]), Some(55));
        assert_eq!(wait(&[("ratelimit", "\"resolvers\"; r=12; t=55"), ("retry-after", "7")]), Some(7));
        assert_eq!(wait(&[("retry-after", "-3")]), None);
        let soon = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
        assert!((90..=100).contains(&wait(&[("retry-after", &soon)]).unwrap()));
    }
}
