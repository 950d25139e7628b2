//! The Hub client and pinned downloads, against a server on loopback.
#![cfg(feature = "network")]
#![allow(clippy::unwrap_used, reason = "test helpers")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};

use dissensus_store::{Cache, Error, HubOptions, Pinned, Repository, sha256};

const OLD: &str = "1111111111111111111111111111111111111111";
const NEW: &str = "2222222222222222222222222222222222222222";

/// A Hub whose `main` can be moved, or taken down by setting it to "".
struct Hub {
    address: String,
    main: Arc<Mutex<&'static str>>,
}

impl Hub {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Self {
            address: format!("http://{}", listener.local_addr().unwrap()),
            main: Arc::new(OLD.into()),
        };
        let main = hub.main.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request: Vec<String> = BufReader::new(&stream)
                    .lines()
                    .map(Result::unwrap)
                    .take_while(|l| !l.is_empty())
                    .collect();
                stream.write_all(respond(&request, &main.lock().unwrap()).as_bytes()).unwrap();
            }
        });
        hub
    }

    fn options(&self, cache: &Path) -> HubOptions {
        HubOptions {
            endpoint: Some(self.address.clone()),
            cache: Some(cache.to_owned()),
            token: Some("nobody".into()),
            ..HubOptions::default()
        }
    }
}

fn respond(request: &[String], main: &str) -> String {
    let words: Vec<&str> = request[0].split(' ').collect();
    let path: Vec<&str> = words[1].split('/').collect();
    let has = |text: &str| request.iter().any(|line| line.contains(text));
    let commit = match path.get(4) {
        Some(&"main") | None => main,
        Some(&"v1") => OLD,
        Some(commit) => commit,
    };
    let (mut status, body) = match path[path.len() - 1] {
        _ if main.is_empty() => (503, String::new()),
        _ if path.contains(&"gated") && !has("Bearer secret") => (401, String::new()),
        "config.json" | "table.csv" => (200, "{}".to_owned()),
        "weights" => (200, format!("weights of {commit}")),
        _ => (404, String::new()),
    };
    let etag = sha256(body.as_bytes());
    if status == 200 && has(&etag) {
        status = 304;
    }
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\netag: \"{etag}\"\r\n\
         x-repo-commit: {commit}\r\n\r\n{}",
        body.len(),
        if words[0] == "GET" { &body } else { "" }
    )
}

fn weights(id: &str, options: &HubOptions) -> Result<String, Error> {
    Ok(fs::read_to_string(Repository::open(id, Some("config.json"), options)?.file("weights")?).unwrap())
}

#[test]
fn follows_a_moved_branch_and_honours_a_revision() {
    let (hub, cache) = (Hub::start(), tempfile::tempdir().unwrap());
    let options = hub.options(cache.path());
    assert!(weights("lab/open", &options).unwrap().ends_with(OLD));
    *hub.main.lock().unwrap() = NEW;
    assert!(weights("lab/open", &options).unwrap().ends_with(NEW));
    let tagged = Repository::open(
        "lab/open",
        Some("config.json"),
        &HubOptions { revision: Some("v1".into()), ..options },
    );
    let tagged = tagged.unwrap();
    assert_eq!(tagged.commit(), Some(OLD));
    assert_eq!(tagged.optional_file("absent.json").unwrap(), None);
    assert!(matches!(tagged.file("../secrets"), Err(Error::OutsideRepository { .. })));
}

#[test]
fn the_cache_serves_offline_and_through_an_outage() {
    let (hub, cache) = (Hub::start(), tempfile::tempdir().unwrap());
    let online = hub.options(cache.path());
    let offline = HubOptions { offline: true, ..online.clone() };
    assert!(matches!(weights("lab/open", &offline), Err(Error::NotCached { .. })));
    weights("lab/open", &online).unwrap();
    *hub.main.lock().unwrap() = "";
    assert!(weights("lab/open", &offline).unwrap().ends_with(OLD));
    assert!(weights("lab/open", &online).unwrap().ends_with(OLD));
}

#[test]
fn a_file_that_is_here_has_a_size_without_the_hub_and_is_refused_once_it_has_changed() {
    let (hub, cache) = (Hub::start(), tempfile::tempdir().unwrap());
    let repository = Repository::open("lab/open", Some("config.json"), &hub.options(cache.path())).unwrap();
    let absent = repository.size("weights").unwrap().unwrap();
    let file = repository.file("weights").unwrap();
    *hub.main.lock().unwrap() = "";
    let here = repository.size("weights").unwrap().unwrap();
    assert!(absent.destination.is_some() && here.destination.is_none() && here.bytes == absent.bytes);

    let changed = fs::read_to_string(&file).unwrap().to_uppercase();
    fs::write(&file, changed).unwrap();
    // The clock may not have moved since the download.
    fs::File::open(&file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(matches!(repository.file("weights"), Err(Error::DamagedDownload { .. })));
}

#[test]
fn a_gated_repository_names_the_remedy_and_opens_with_a_token() {
    let (hub, cache) = (Hub::start(), tempfile::tempdir().unwrap());
    let message = weights("lab/gated", &hub.options(cache.path())).unwrap_err().to_string();
    assert!(message.contains("lab/gated is gated") && message.contains("HF_TOKEN"), "{message}");
    let options = HubOptions { token: Some("secret".into()), ..hub.options(cache.path()) };
    assert!(weights("lab/gated", &options).is_ok());
    assert!(!format!("{options:?}").contains("secret"));
}

#[test]
fn a_pinned_file_is_used_only_with_the_right_checksum() {
    let (hub, folder) = (Hub::start(), tempfile::tempdir().unwrap());
    let cache = Cache::at(folder.path().join("cache"));
    let pinned = Pinned { url: format!("{}/table.csv", hub.address), sha256: sha256(b"{}") };
    let wrong = Pinned { sha256: sha256(b"other"), ..pinned.clone() };
    assert!(matches!(wrong.get(None, &cache), Err(Error::Checksum { .. })));

    fs::write(pinned.get(None, &cache).unwrap(), "damaged").unwrap();
    assert_eq!(fs::read(pinned.get(None, &cache).unwrap()).unwrap(), b"{}");

    *hub.main.lock().unwrap() = "";
    assert!(pinned.get(None, &cache).is_ok());
    let local = folder.path().join("corpus/table.csv");
    dissensus_store::write_atomically(&local, b"{}").unwrap();
    assert_eq!(pinned.get(Some(folder.path()), &cache).unwrap(), local);
    assert!(matches!(wrong.get(Some(folder.path()), &cache), Err(Error::Checksum { .. })));
}
