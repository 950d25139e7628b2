//! The Hub client and pinned downloads, against servers on loopback.
#![cfg(feature = "network")]
#![allow(clippy::unwrap_used, reason = "test helpers")]

mod cache;
mod downloads;
mod mock;
mod python;

use std::fs;
use std::path::{Path, PathBuf};

use dissensus_store::{Error, HubOptions, Repository, sha256, write_atomically};

use crate::mock::Hub;

const WEIGHTS: &str = "model.safetensors";

/// A Hub with `lab/open` and `google/gated`, and an empty cache.
struct World {
    hub: Hub,
    folder: tempfile::TempDir,
}

impl World {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { hub: Hub::serve(publish(folder.path(), 1)), folder }
    }

    fn cache(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    fn options(&self) -> HubOptions {
        HubOptions {
            endpoint: Some(self.hub.address.clone()),
            cache: Some(self.cache()),
            token: Some("nobody".into()),
            ..HubOptions::default()
        }
    }

    fn open(&self) -> Repository {
        Repository::open("lab/open", Some("config.json"), &self.options()).unwrap()
    }
}

/// No stretch of them repeats, so that a part in the wrong place shows.
fn weights_of(version: u8) -> Vec<u8> {
    (0..64).flat_map(|part| sha256(&[version, part]).into_bytes()).collect()
}

fn publish(folder: &Path, version: u8) -> PathBuf {
    let folder = folder.join(format!("version {version}"));
    for repository in ["lab/open", "google/gated"].map(|id| folder.join(id)) {
        write_atomically(&repository.join("config.json"), b"{}").unwrap();
        write_atomically(&repository.join("inner/table.csv"), b"a,b").unwrap();
        write_atomically(&repository.join(WEIGHTS), &weights_of(version)).unwrap();
    }
    folder
}

fn weights(id: &str, options: &HubOptions) -> Result<Vec<u8>, Error> {
    Ok(fs::read(Repository::open(id, Some("config.json"), options)?.file(WEIGHTS)?).unwrap())
}

/// Changes a file's contents and date, and not its size.
fn damage(file: &Path) {
    let real = file.canonicalize().unwrap();
    write_atomically(&real, &weights_of(9)).unwrap();
    // The clock may not have moved since the download.
    fs::File::open(real).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
}
