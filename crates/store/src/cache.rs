//! The results of long stages, kept under a hash of all that they depend on.

use std::path::PathBuf;
use std::{env, fs};

use serde::Serialize;

use crate::{Error, Lock, sha256, write_atomically};

const MAGIC: &[u8] = b"dissensus cache 1\n";
const CHECKSUM_LENGTH: usize = 64;

/// A folder of cached results. Several processes may share it, and it is safe to delete.
#[derive(Debug, Clone)]
pub struct Cache {
    folder: PathBuf,
}

/// Names one result by its stage, its inputs and the version of this software.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    stage: &'static str,
    hash: String,
}

impl Key {
    /// `inputs` must hold everything that the result depends on.
    pub fn new(stage: &'static str, inputs: &impl Serialize) -> Result<Self, Error> {
        let described = serde_json::to_vec(&(env!("CARGO_PKG_VERSION"), inputs)).map_err(Error::Key)?;
        Ok(Self { stage, hash: sha256(&described) })
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.hash)
    }
}

impl Cache {
    /// The cache in a folder of your choice.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// The user's cache: `$DISSENSUS_CACHE`, else `dissensus` in `$XDG_CACHE_HOME` or `~/.cache`.
    pub fn standard() -> Result<Self, Error> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = variable("DISSENSUS_CACHE").or_else(|| Some(shared()?.join("dissensus")));
        folder.map(Self::at).ok_or(Error::NoCacheFolder)
    }

    /// Where the cache lies.
    pub fn folder(&self) -> &std::path::Path {
        &self.folder
    }

    /// The stored result. One that is unreadable or damaged counts as absent, so it is made again.
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let entry = fs::read(self.path(key)).ok()?;
        let (checksum, result) = entry.strip_prefix(MAGIC)?.split_at_checked(CHECKSUM_LENGTH)?;
        (sha256(result).as_bytes() == checksum).then(|| result.to_vec())
    }

    /// Stores a result, atomically.
    pub fn put(&self, key: &Key, result: &[u8]) -> Result<(), Error> {
        write_atomically(&self.path(key), &[MAGIC, sha256(result).as_bytes(), result].concat())
    }

    /// Deletes a result that is no longer needed, if it can.
    pub fn forget(&self, key: &Key) {
        fs::remove_file(self.path(key)).ok();
    }

    /// Waits until no other process is making this result, and keeps them from starting on it.
    pub fn lock(&self, key: &Key) -> Lock {
        Lock::wait_for(&self.folder.join("locks").join(&key.hash))
    }

    /// Where a result lies, or would.
    pub fn path(&self, key: &Key) -> PathBuf {
        self.folder.join("stages").join(key.stage).join(&key.hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_damaged_anywhere_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (Cache::at(folder.path()), Key::new("test", &1).unwrap());
        cache.put(&key, b"some states").unwrap();
        assert_eq!(cache.get(&key).unwrap(), b"some states");
        let whole = fs::read(cache.path(&key)).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &whole[..at]] {
                fs::write(cache.path(&key), damaged).unwrap();
                assert_eq!(cache.get(&key), None, "damage at byte {at}");
            }
        }
    }
}
