//! The checksums of large files, remembered until the files change, and the check of everything stored.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::activations::{self, Pack};
use crate::atomic::is_draft;
use crate::cache::contents;
use crate::inventory::entries;
use crate::{Cache, Error, Key, sha256_of_file};

const STAGE: &str = "checksums";
/// A smaller file is hashed as fast as its checksum is looked up.
const SMALLEST: u64 = 1 << 20;
/// Some file systems keep times so coarsely that a file written this recently could change again unnoticed.
const SETTLED: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Remembered {
    file: PathBuf,
    stamp: Stamp,
    sha256: String,
}

/// What changes when a file is written or replaced, even by a tool that puts its time of modification back.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    bytes: u64,
    inode: u64,
    times: [i64; 4],
}

/// What [`Cache::verify`] found.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The number of files that were read.
    pub files: usize,
    /// Results that were damaged. They have been deleted, and will be computed again.
    pub deleted: Vec<PathBuf>,
    /// Weights and other large files whose contents changed although nothing wrote to them.
    pub damaged: Vec<PathBuf>,
}

/// Gives what [`sha256_of_file`] does. The checksum of a large file is kept in the user's cache, and used for as long as
/// the file's size, inode and times stay the same. [`Cache::verify`] reads the file again.
pub fn remembered_sha256(file: &Path) -> Result<String, Error> {
    Cache::standard().map_or_else(|_| sha256_of_file(file), |cache| cache.sha256_of(file))
}

impl Stamp {
    fn of(file: &Path) -> Result<Self, Error> {
        let found = file.metadata().map_err(Error::io("read", file))?;
        let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
        Ok(Self { bytes: found.len(), inode: found.ino(), times })
    }
}

fn key_of(file: &Path) -> Option<(Key, PathBuf)> {
    let file = std::path::absolute(file).ok()?;
    Some((Key::new(STAGE, &file).ok()?, file))
}

impl Cache {
    fn sha256_of(&self, file: &Path) -> Result<String, Error> {
        let (stamp, known) =
            (Stamp::of(file)?, key_of(file).and_then(|(key, _)| self.recall::<Remembered>(&key)));
        if let Some(known) = known.filter(|known| known.stamp == stamp) {
            return Ok(known.sha256);
        }
        let age = file.metadata().and_then(|found| found.modified()).map(|time| time.elapsed());
        let sha256 = sha256_of_file(file)?;
        if !matches!(age, Ok(Ok(age)) if age < SETTLED) && Stamp::of(file)? == stamp {
            self.remember_sha256(file, &sha256);
        }
        Ok(sha256)
    }

    /// If the cache cannot be written, the file is merely hashed again.
    pub(crate) fn remember_sha256(&self, file: &Path, sha256: &str) {
        if let Some(((key, file), stamp)) =
            key_of(file).zip(Stamp::of(file).ok().filter(|stamp| stamp.bytes >= SMALLEST))
        {
            self.keep(&key, &Remembered { file, stamp, sha256: sha256.to_owned() }).ok();
        }
    }

    /// Reads every stored result, and every large file whose checksum is remembered, such as a model's weights.
    pub fn verify(&self) -> Result<Verified, Error> {
        let mut found = Verified::default();
        for stage in entries(&self.folder().join("stages"))? {
            let has_packs = stage.ends_with(activations::STAGE);
            let folders = if has_packs { entries(&stage)? } else { vec![stage.clone()] };
            let files = folders.iter().filter(|folder| folder.is_dir()).map(|folder| entries(folder));
            for file in files.collect::<Result<Vec<_>, _>>()?.concat() {
                if is_draft(&file) {
                    continue;
                }
                found.files += 1;
                let entry = if has_packs { None } else { contents(&file) };
                if entry.is_none() && !Pack::open(file.clone()).is_some_and(|pack| pack.is_whole()) {
                    fs::remove_file(&file).map_err(Error::io("delete", &file))?;
                    found.deleted.push(file);
                } else if let Some(Ok(Remembered { file: large, stamp, sha256 })) =
                    entry.filter(|_| stage.ends_with(STAGE)).map(|entry| postcard::from_bytes(&entry))
                {
                    let is_untouched = Stamp::of(&large).is_ok_and(|now| now == stamp);
                    found.files += usize::from(is_untouched);
                    if !is_untouched || !sha256_of_file(&large).is_ok_and(|now| now == sha256) {
                        // Its next use hashes it again, and so sees what it now is.
                        fs::remove_file(&file).map_err(Error::io("delete", &file))?;
                        found.damaged.extend(is_untouched.then_some(large));
                    }
                }
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::{PromptId, Record, sha256};

    fn write_long_ago(file: &Path, byte: u8) -> String {
        let bytes = vec![byte; SMALLEST as usize];
        fs::write(file, &bytes).unwrap();
        fs::File::open(file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        sha256(&bytes)
    }

    #[test]
    fn a_large_file_is_hashed_again_only_when_it_changes_or_is_verified() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, file) = (Cache::at(folder.path()), folder.path().join("weights"));
        let first = write_long_ago(&file, 1);
        assert_eq!(cache.sha256_of(&file).unwrap(), first);
        assert_eq!(cache.verify().unwrap().files, 2);

        // To the cache, this is what rot on the disk looks like: the same stamp, and other contents.
        cache.remember_sha256(&file, "before the rot");
        assert_eq!(cache.sha256_of(&file).unwrap(), "before the rot");
        assert_eq!(cache.verify().unwrap().damaged, std::slice::from_ref(&file));
        assert_eq!(cache.sha256_of(&file).unwrap(), first);

        // The size and the time of modification are as they were.
        std::thread::sleep(Duration::from_millis(20));
        let second = write_long_ago(&file, 2);
        assert!(cache.verify().unwrap().damaged.is_empty());
        assert_eq!(cache.sha256_of(&file).unwrap(), second);
    }

    #[test]
    fn verifying_deletes_the_damaged_results_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, keys) = (Cache::at(folder.path()), [0, 1].map(|n| Key::new("test", &n).unwrap()));
        keys.iter().for_each(|key| cache.keep(key, &"a result").unwrap());
        let (mut store, prompts) =
            (cache.activations(&0).unwrap(), [0, 1].map(|n| PromptId::of(&n).unwrap()));
        for prompt in prompts {
            store.write(vec![Record { prompt, site: "a".into(), values: vec![1.0] }]).unwrap();
        }
        let mut damaged = [cache.path(&keys[0]), store.files_of([prompts[0]]).pop_first().unwrap()];
        for file in &damaged {
            let bytes = fs::read(file).unwrap();
            fs::write(file, &bytes[..bytes.len() - 1]).unwrap();
        }
        let mut found = cache.verify().unwrap();
        found.deleted.sort();
        damaged.sort();
        assert_eq!((found.files, &found.deleted[..], cache.verify().unwrap().files), (4, &damaged[..], 2));
    }
}
