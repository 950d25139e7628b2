//! A Hub on loopback that serves a folder. Google's repositories are gated.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::Scratch;

pub(crate) const TOKEN: &str = "accepted-the-terms";

pub(crate) struct Hub {
    pub address: String,
    fetched: Arc<Mutex<BTreeSet<String>>>,
    cut: Arc<Mutex<Option<Cut>>>,
    is_down: Arc<AtomicBool>,
}

/// How a download ends halfway.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    /// Short of the length that it announced.
    Openly,
    /// As a proxy may pass it on, announcing the shorter length.
    Silently,
}

impl Hub {
    pub(crate) fn serve(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Self {
            address: format!("http://{}", listener.local_addr().unwrap()),
            fetched: Arc::default(),
            cut: Arc::default(),
            is_down: Arc::default(),
        };
        let (fetched, cut, is_down) = (hub.fetched.clone(), hub.cut.clone(), hub.is_down.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let words: Vec<&str> = request[0].split(' ').collect();
                let (repository, rest) = words[1][1..].split_once("/resolve/").unwrap_or_default();
                let file = format!("{repository}/{}", rest.split_once('/').unwrap_or_default().1);
                let is_allowed =
                    !repository.starts_with("google/") || request.iter().any(|line| line.ends_with(TOKEN));
                let (status, body) = match std::fs::read(folder.join(&file)) {
                    _ if is_down.load(Ordering::SeqCst) => (503, Vec::new()),
                    _ if !is_allowed => (401, Vec::new()),
                    Ok(body) => (200, body),
                    Err(_) => (404, Vec::new()),
                };
                let cut = cut.lock().unwrap().filter(|_| words[0] == "GET" && file.ends_with(".safetensors"));
                let sent = if cut.is_some() { body.len() / 2 } else { body.len() };
                let length = if cut == Some(Cut::Silently) { sent } else { body.len() };
                let (etag, commit) = (dissensus::store::sha256(&body), "1".repeat(40));
                let head = format!(
                    "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\netag: \"{etag}\"\r\nx-repo-commit: {commit}\r\n\r\n"
                );
                stream.write_all(head.as_bytes()).unwrap();
                if words[0] == "GET" && status == 200 {
                    fetched.lock().unwrap().insert(file);
                    stream.write_all(&body[..sent]).unwrap();
                }
            }
        });
        hub
    }

    /// A command that downloads from this Hub, into the scratch folder's `hf`.
    pub(crate) fn command(&self, scratch: &Scratch, arguments: &str) -> Command {
        let mut command = scratch.command(arguments);
        command
            .env_remove("HF_HUB_OFFLINE")
            .env("HF_ENDPOINT", &self.address)
            .env("HF_HOME", scratch.path("hf"));
        command
    }

    pub(crate) fn go_down(&self) {
        self.is_down.store(true, Ordering::SeqCst);
    }

    pub(crate) fn cut_weights(&self, cut: Option<Cut>) {
        *self.cut.lock().unwrap() = cut;
    }

    /// The files whose contents were sent.
    pub(crate) fn fetched(&self) -> BTreeSet<String> {
        self.fetched.lock().unwrap().clone()
    }
}
