//! A Hub and its CDN on loopback, which serve a folder of `owner/name/…`. The command's tests use it too.
//!
//! It answers as `huggingface_hub` expects of the real one, and a test has that client download from it.
//! Weights are a redirect to the CDN, which knows nothing of commits and refuses a token. Small files are a
//! redirect within the Hub. Google's repositories are gated.
#![allow(dead_code, reason = "each test program uses a part")]

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::sha256;

pub(crate) const TOKEN: &str = "accepted-the-terms";
pub(crate) const FIRST_COMMIT: &str = "1111111111111111111111111111111111111111";
const LARGE: [&str; 4] = [".safetensors", ".pt", ".npz", ".bin"];

pub(crate) struct Hub {
    pub address: String,
    state: Arc<Mutex<State>>,
}

/// What goes wrong with one download from the CDN. All but the last act halfway through what is left.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    /// It ends short of the length that it announced.
    Cut,
    /// As a proxy may pass that on, announcing the shorter length.
    CutSilently,
    /// It stays open, and nothing more comes.
    Stall,
    /// A byte is wrong.
    Damage,
    /// It sends the whole file, whatever part was asked for.
    IgnoreRange,
}

#[derive(Default)]
struct State {
    cdn: String,
    /// Each commit's folder. `main` is the last, and `v1` the first.
    commits: Vec<(String, PathBuf)>,
    is_down: bool,
    /// The requests that are still allowed, the wait after them, and when that ends.
    limit: Option<(usize, Duration, Option<Instant>)>,
    refused: usize,
    faults: VecDeque<Fault>,
    fetched: BTreeSet<String>,
    /// The first byte that each download from the CDN asked for.
    starts: Vec<usize>,
}

struct Request {
    is_get: bool,
    path: String,
    headers: HashMap<String, String>,
}

struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    fault: Option<Fault>,
}

impl Hub {
    pub(crate) fn serve(folder: PathBuf) -> Self {
        let state =
            Arc::new(Mutex::new(State { commits: vec![(FIRST_COMMIT.into(), folder)], ..State::default() }));
        state.lock().unwrap().cdn = listen(&state, State::cdn);
        Self { address: listen(&state, State::hub), state }
    }

    /// Moves `main` to a new commit with the files of `folder`, and returns it.
    pub(crate) fn push(&self, folder: PathBuf) -> String {
        let commit = (self.state().commits.len() + 1).to_string().repeat(40);
        self.state().commits.push((commit.clone(), folder));
        commit
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.state().is_down = is_down;
    }

    /// After so many more requests, refuses all for some seconds.
    pub(crate) fn limit_after(&self, requests: usize, seconds: u64) {
        self.state().limit = Some((requests, Duration::from_secs(seconds), None));
    }

    /// The requests that got a 429.
    pub(crate) fn refused(&self) -> usize {
        self.state().refused
    }

    /// For the next downloads from the CDN, one each.
    pub(crate) fn inject(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults = faults.into_iter().collect();
    }

    /// The files whose contents were sent, as `owner/name/file`.
    pub(crate) fn fetched(&self) -> BTreeSet<String> {
        self.state().fetched.clone()
    }

    pub(crate) fn starts(&self) -> Vec<usize> {
        self.state().starts.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn hub(&mut self, request: &Request) -> Response {
        if self.is_down {
            return Response::new(503, []);
        }
        if let Some(wait) = self.wait() {
            self.refused += 1;
            let policy = "\"fixed window\";\"resolvers\";q=3000;w=300".into();
            return Response::new(
                429,
                [("ratelimit", format!("\"resolvers\";r=0;t={wait}")), ("ratelimit-policy", policy)],
            );
        }
        let cached = request.path.strip_prefix("/api/resolve-cache/models");
        let path = cached.map_or_else(|| request.path.replacen("/resolve/", "/", 1), String::from);
        let [_, owner, name, revision, file] = path.splitn(5, '/').collect::<Vec<_>>()[..] else {
            return Response::new(404, []);
        };
        let refuse = |status, code: &str| Response::new(status, [("x-error-code", code.to_owned())]);
        let token = request.headers.get("authorization").and_then(|value| value.strip_prefix("Bearer "));
        if !self.commits[0].1.join(owner).join(name).is_dir() {
            return refuse(if token.is_some() { 404 } else { 401 }, "RepoNotFound");
        }
        if owner == "google" && token != Some(TOKEN) {
            return refuse(if token.is_some() { 403 } else { 401 }, "GatedRepo");
        }
        let commit = match revision {
            "main" => self.commits.last(),
            "v1" => self.commits.first(),
            hash => self.commits.iter().find(|(commit, _)| commit == hash),
        };
        let Some((commit, folder)) = commit.cloned() else { return refuse(404, "RevisionNotFound") };
        let (whole, at) = (format!("{owner}/{name}/{file}"), ("x-repo-commit", commit.clone()));
        let Ok(body) = fs::read(folder.join(&whole)) else {
            return Response::new(404, [("x-error-code", "EntryNotFound".into()), at]);
        };
        let checksum = sha256(&body);
        if LARGE.iter().any(|ending| file.ends_with(ending)) {
            let location = format!("{}/{commit}/{whole}?Signature=abc", self.cdn);
            let (etag, size) = (format!("\"{checksum}\""), body.len().to_string());
            let xet = ("x-xet-hash", xet_hash(&body));
            return Response::new(
                302,
                [("location", location), at, ("x-linked-etag", etag), ("x-linked-size", size), xet],
            );
        }
        // As long as Git's own hash.
        let etag = format!("\"{checksum:.40}\"");
        if cached.is_none() {
            let location =
                format!("/api/resolve-cache/models/{owner}/{name}/{commit}/{file}?etag={checksum:.40}");
            return Response::new(307, [("location", location), at, ("x-linked-etag", etag)]);
        }
        self.fetched.extend(request.is_get.then_some(whole));
        Response { body, ..Response::new(200, [at, ("etag", etag)]) }
    }

    fn wait(&mut self) -> Option<u64> {
        let (allowed, wait, end) = self.limit.as_mut()?;
        if *allowed > 0 {
            *allowed -= 1;
            return None;
        }
        let left = end.get_or_insert_with(|| Instant::now() + *wait).checked_duration_since(Instant::now())?;
        Some(left.as_secs_f64().ceil() as u64)
    }

    fn cdn(&mut self, request: &Request) -> Response {
        if request.headers.contains_key("authorization") {
            return Response::new(400, []);
        }
        let (commit, file) = request.path[1..].split_once('/').unwrap();
        let folder: &Path = &self.commits.iter().find(|(own, _)| own == commit).unwrap().1;
        let body = fs::read(folder.join(file)).unwrap();
        let mut response = Response::new(200, [("etag", format!("\"{}\"", xet_hash(&body)))]);
        let range =
            request.headers.get("range").and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-'));
        let mut start = range.map_or(0, |start| start.parse().unwrap());
        if request.is_get {
            self.fetched.insert(file.into());
            self.starts.push(start);
            response.fault = self.faults.pop_front();
        }
        if response.fault == Some(Fault::IgnoreRange) {
            start = 0;
        } else if start >= body.len() {
            return Response::new(416, []);
        } else if range.is_some() {
            response.status = 206;
            response
                .headers
                .push(("content-range", format!("bytes {start}-{}/{}", body.len() - 1, body.len())));
        }
        Response { body: body[start..].to_vec(), ..response }
    }
}

/// It has the length of a SHA-256, and is not the file's.
pub(crate) fn xet_hash(body: &[u8]) -> String {
    sha256(sha256(body).as_bytes())
}

impl Response {
    fn new<const N: usize>(status: u16, headers: [(&'static str, String); N]) -> Self {
        Self { status, headers: headers.into(), body: Vec::new(), fault: None }
    }

    fn send(mut self, request: &Request, mut stream: &TcpStream) -> std::io::Result<()> {
        let (mut length, half) = (self.body.len(), self.body.len() / 2);
        match self.fault {
            Some(Fault::Cut | Fault::Stall) => self.body.truncate(half),
            Some(Fault::CutSilently) => (length, self.body) = (half, self.body[..half].to_vec()),
            Some(Fault::Damage) => self.body[half] ^= 1,
            Some(Fault::IgnoreRange) | None => {}
        }
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!(
            "HTTP/1.1 {} X\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n",
            self.status
        );
        stream.write_all(&[head.as_bytes(), if request.is_get { &self.body } else { &[] }].concat())?;
        if self.fault == Some(Fault::Stall) {
            // Until the client gives up.
            stream.read_to_end(&mut Vec::new())?;
        }
        Ok(())
    }
}

fn listen(state: &Arc<Mutex<State>>, answer: fn(&mut State, &Request) -> Response) -> String {
    let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), state.clone());
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let state = state.clone();
            thread::spawn(move || {
                let request = read(&stream)?;
                let response = answer(&mut state.lock().unwrap(), &request);
                response.send(&request, &stream).ok()
            });
        }
    });
    address
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    Some(Request {
        is_get: first.starts_with("GET "),
        path: first.split([' ', '?']).nth(1)?.to_owned(),
        headers: lines.filter_map(header).collect(),
    })
}
