//! Requests that outlast a server's passing trouble, and downloads that resume.

mod download;
mod trouble;

use std::time::Duration;
use std::{env, thread};

use reqwest::blocking::{Client, Response};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, Url, redirect};

pub(crate) use self::trouble::Trouble;
use crate::{PauseNotice, SOFTWARE};

/// Between tries that bring nothing. One more try follows the last.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
/// The Hub counts requests in windows of five minutes. A longer wait is the user's to decide on.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const MOST_REDIRECTS: usize = 10;
/// As in the Python client, whose variables change it.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Http {
    client: Client,
    /// With the one server that may see it.
    authorization: Option<(Url, HeaderValue)>,
    notice: Option<PauseNotice>,
}

impl Http {
    pub(crate) fn new(token: Option<(&Url, &str)>, notice: Option<PauseNotice>) -> Result<Self, Trouble> {
        let authorization = token.map(|(server, token)| {
            let mut header =
                HeaderValue::from_str(&format!("Bearer {token}")).map_err(|_| Trouble::BadToken)?;
            header.set_sensitive(true);
            Ok::<_, Trouble>((server.clone(), header))
        });
        let client =
            Client::builder().user_agent(SOFTWARE.replace(' ', "/")).redirect(redirect::Policy::none());
        // This time-out is for each read, and so ends a stall and not a long download.
        let client = client.timeout(timeout("HF_HUB_DOWNLOAD_TIMEOUT")).build()?;
        Ok(Self { client, authorization: authorization.transpose()?, notice })
    }

    /// Tries `work` until it succeeds, fails for good, or has failed five times in a row.
    pub(crate) fn patiently<T>(
        &self,
        what: &str,
        mut work: impl FnMut() -> Result<T, Trouble>,
    ) -> Result<T, Trouble> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let trouble = match work() {
                Err(trouble) if trouble.may_pass() => trouble,
                outcome => return outcome,
            };
            if matches!(trouble, Trouble::Cut { has_advanced: true, .. }) {
                pauses = PAUSES.into_iter();
            }
            let pause =
                pauses.next().map(|usual| trouble.stated_wait().map_or(usual, |stated| stated + usual));
            let Some(pause) = pause.filter(|&pause| pause <= LONGEST_WAIT) else { return Err(trouble) };
            self.notice.iter().for_each(|notice| notice(&format!("{what}: {trouble}"), pause));
            thread::sleep(pause);
        }
    }

    /// The headers of each answer on the way to a file, which ends early once `is_enough` of them.
    pub(crate) fn head(
        &self,
        url: &Url,
        is_enough: impl Fn(&HeaderMap) -> bool,
    ) -> Result<Vec<Response>, Trouble> {
        self.follow(Method::HEAD, url, HeaderMap::new(), is_enough)
    }

    /// Redirects are followed here, since those of the Hub carry facts, and only the Hub may see the token.
    fn follow(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        is_enough: impl Fn(&HeaderMap) -> bool,
    ) -> Result<Vec<Response>, Trouble> {
        let (mut url, mut answers) = (url.clone(), Vec::new());
        while answers.len() <= MOST_REDIRECTS {
            let mut request = self.client.request(method.clone(), url.clone()).headers(headers.clone());
            if method == Method::HEAD {
                request = request.timeout(timeout("HF_HUB_ETAG_TIMEOUT"));
            }
            if let Some((_, token)) =
                self.authorization.as_ref().filter(|(to, _)| to.origin() == url.origin())
            {
                request = request.header(AUTHORIZATION, token);
            }
            let answer = request.send()?;
            let next = header(answer.headers(), LOCATION.as_str()).and_then(|next| url.join(next).ok());
            match next.filter(|_| answer.status().is_redirection()) {
                None if !answer.status().is_success() => {
                    return Err(Trouble::Status {
                        status: answer.status(),
                        headers: answer.headers().clone().into(),
                    });
                }
                Some(next) if !is_enough(answer.headers()) => url = next,
                _ => return Ok(answers.into_iter().chain([answer]).collect()),
            }
            answers.push(answer);
        }
        Err(Trouble::Unexpected("it redirects without end"))
    }
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn timeout(variable: &str) -> Duration {
    let seconds = env::var(variable).ok().and_then(|seconds| seconds.parse::<u32>().ok());
    seconds.filter(|&seconds| seconds > 0).map_or(TIMEOUT, |seconds| Duration::from_secs(seconds.into()))
}
