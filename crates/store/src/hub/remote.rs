//! One repository on the Hub's server.
//!
//! hf-hub supplies the folders and Xet. Its plain downloads neither resume, time out nor wait out a rate
//! limit, and its query for a file's size fails on a redirect, so those requests are made here.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::OnceLock;

use hf_hub::HFClient;
use reqwest::Url;

use super::layout::is_commit;
use crate::http::{Http, Trouble, header};
use crate::{Error, HubOptions};

/// The Hub serves a larger file through Xet alone.
const LARGEST_PLAIN_FILE: u64 = 50_000_000_000;

pub(super) struct Remote {
    id: String,
    endpoint: Url,
    options: HubOptions,
    /// Made on first use, since a client reads the system's certificates.
    http: OnceLock<Http>,
}

/// What the Hub says of one name at one revision.
pub(super) struct Answer {
    /// A mirror may not give it for a file that is absent.
    pub commit: Option<String>,
    pub file: Option<Entry>,
}

pub(super) struct Entry {
    /// It names the blob, and for a large file it is the SHA-256.
    pub etag: String,
    pub size: Option<u64>,
}

impl Remote {
    pub(super) fn new(id: &str, options: &HubOptions) -> Result<Self, Error> {
        let given = options.endpoint.clone().or_else(|| variable("HF_ENDPOINT"));
        let given = given.unwrap_or_else(|| "https://huggingface.co".into());
        let endpoint = Url::parse(&given).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let endpoint = endpoint.ok_or(Error::BadEndpoint { given })?;
        Ok(Self { id: id.to_owned(), endpoint, options: options.clone(), http: OnceLock::new() })
    }

    pub(super) fn ask_patiently(&self, revision: &str, file: &str) -> Result<Answer, Trouble> {
        self.http()?.patiently(&format!("{file} of {}", self.id), || self.ask(revision, file))
    }

    /// The facts of a large file are on the Hub's redirect, and the CDN behind it has others or none.
    pub(super) fn ask(&self, revision: &str, file: &str) -> Result<Answer, Trouble> {
        let checked = |commit: &str| Some(commit.to_owned()).filter(|commit| is_commit(commit));
        let answers =
            match self.http()?.head(&self.url(revision, file), |found| found.contains_key("x-linked-size")) {
                Err(Trouble::Status { status, headers })
                    if status == 404
                        && header(&headers, "x-error-code").is_none_or(|code| code == "EntryNotFound") =>
                {
                    return Ok(Answer {
                        commit: header(&headers, "x-repo-commit").and_then(checked),
                        file: None,
                    });
                }
                answers => answers?,
            };
        let first = |name| answers.iter().find_map(|answer| header(answer.headers(), name));
        let last =
            |name| header(answers.last().filter(|answer| answer.status().is_success())?.headers(), name);
        let commit = first("x-repo-commit").and_then(checked);
        let commit =
            commit.ok_or(Trouble::Unexpected("it names no commit, as the Hub would; check HF_ENDPOINT"))?;
        let etag = first("x-linked-etag")
            .or(last("etag"))
            .unwrap_or_default()
            .trim_start_matches("W/")
            .trim_matches('"');
        // It becomes a file's name.
        if etag.is_empty() || !etag.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(Trouble::Unexpected("it has no ETag such as the Hub gives; check HF_ENDPOINT"));
        }
        let size = first("x-linked-size").or(last("content-length")).and_then(|size| size.parse().ok());
        Ok(Answer { commit: Some(commit), file: Some(Entry { etag: etag.to_owned(), size }) })
    }

    /// Completes `into`, which holds the start of the file.
    pub(super) fn download(
        &self,
        commit: &str,
        file: &str,
        entry: &Entry,
        into: &File,
    ) -> Result<(), Trouble> {
        let report = |received| {
            self.options
                .progress
                .iter()
                .for_each(|report| report(file, received, entry.size.unwrap_or(received)));
            match self.options.is_cancelled.as_ref().is_some_and(|is_cancelled| is_cancelled()) {
                true => Err(std::io::Error::other("it was cancelled")),
                false => Ok(()),
            }
        };
        let what = format!("{file} of {}", self.id);
        self.http()?.download(&what, &self.url(commit, file), entry.size, into, report)
    }

    pub(super) fn needs_xet(entry: &Entry) -> bool {
        entry.size.is_some_and(|size| size > LARGEST_PLAIN_FILE) && !is_set("HF_HUB_DISABLE_XET")
    }

    /// Puts a file into the cache at `root`.
    pub(super) fn download_by_xet(
        &self,
        commit: &str,
        file: &str,
        root: PathBuf,
    ) -> Result<PathBuf, hf_hub::HFError> {
        let client = HFClient::builder().endpoint(self.endpoint.as_str()).cache_dir(root);
        let client =
            self.token().into_iter().fold(client, |client, token| client.token(token)).build_sync()?;
        let (owner, name) = hf_hub::split_id(&self.id);
        client.model(owner, name).download_file().filename(file).revision(commit).send()
    }

    fn url(&self, revision: &str, file: &str) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty()
                .extend(self.id.split('/'))
                .extend(["resolve", revision])
                .extend(file.split('/'));
        }
        url
    }

    fn http(&self) -> Result<&Http, Trouble> {
        if let Some(http) = self.http.get() {
            return Ok(http);
        }
        let token = self.token();
        let http =
            Http::new(token.as_deref().map(|token| (&self.endpoint, token)), self.options.pauses.clone())?;
        Ok(self.http.get_or_init(|| http))
    }

    fn token(&self) -> Option<String> {
        let file = variable("HF_TOKEN_PATH").map_or_else(|| hf_hub::hf_home().join("token"), PathBuf::from);
        let implicit = || variable("HF_TOKEN").or_else(|| fs::read_to_string(file).ok());
        let token = self
            .options
            .token
            .clone()
            .or_else(|| implicit().filter(|_| !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")));
        token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// A switch, as the Python client reads it.
pub(super) fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}
