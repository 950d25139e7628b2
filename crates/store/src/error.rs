use std::io;
use std::path::{Path, PathBuf};

use crate::shards::MOST_SHARDS;
use crate::{Shard, readable};

/// Why a file could not be had or kept.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{name} is neither a folder nor a Hub id such as HuggingFaceTB/SmolLM2-135M-Instruct")]
    NoSuchFolder { name: String },
    #[error("{} is a folder, which has no revision {revision:?}; leave the revision out", folder.display())]
    RevisionOfFolder { folder: PathBuf, revision: String },
    #[error("{repository} has no file {file}; check the name and the revision, or download it again")]
    MissingFile { repository: String, file: String },
    #[error("{repository} refers to {file:?}, which lies outside it")]
    OutsideRepository { repository: String, file: String },
    #[error(
        "{repository} is gated, private or misspelt. If it is gated, accept its terms at \
         https://huggingface.co/{repository} and set HF_TOKEN to a token of that account"
    )]
    Gated { repository: String },
    #[error("{file} of {repository} is not in the local cache; run once online, without HF_HUB_OFFLINE")]
    NotCached { repository: String, file: String },
    #[error("cannot download {what}; check the connection, or name a local copy")]
    Download { what: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("{what} needs a download, and this build lacks the `network` feature")]
    NoNetwork { what: String },
    #[error("{what} has SHA-256 {found}, not the pinned {expected}; get the pinned version of the file")]
    Checksum { what: String, expected: String, found: String },
    #[error("{checksum:?} is not a SHA-256 checksum, which has 64 hexadecimal digits")]
    BadChecksum { checksum: String },
    #[error("{} holds no {file}, neither directly nor up to two folders down", folder.display())]
    NotInDataFolder { folder: PathBuf, file: String },
    #[error("{} is not the file that was downloaded; delete {}, and it will be fetched again", file.display(), blob.display())]
    DamagedDownload { file: PathBuf, blob: PathBuf },
    #[error(
        "{work} needs {} on the disk of {}, which has {} free; make room (see `dissensus cache`), or move the caches \
         with DISSENSUS_CACHE and HF_HOME", readable(*needed), folder.display(), readable(*free)
    )]
    NoSpace { work: &'static str, folder: PathBuf, needed: u64, free: u64 },
    #[error("{given:?} is not a shard; write it as 2/8, counting from 1, with at most {MOST_SHARDS} in all")]
    UnknownShard { given: String },
    #[error("{} holds no finished shard of the {job}; run each with --shard first", folder.display())]
    NoShards { folder: PathBuf, job: String },
    #[error("{} lacks the shards {missing:?} of {count} of the {job}; run those, and merge again", folder.display())]
    MissingShards { folder: PathBuf, job: String, missing: Vec<usize>, count: usize },
    #[error(
        "{} is a shard of another job, with the {fact} {found} and not {expected}; remove it, or use another folder",
        file.display()
    )]
    ForeignShard { file: PathBuf, fact: String, found: String, expected: String },
    #[error("{} of shard {shard} is missing or damaged; run that shard again", file.display())]
    DamagedShard { shard: Shard, file: PathBuf },
    #[error("{} is damaged, or from another release; run its shard again", file.display())]
    BadReceipt { file: PathBuf },
    #[error("there is no home folder to keep a cache in; set DISSENSUS_CACHE")]
    NoCacheFolder,
    #[error("cannot make a cache key")]
    Key(#[source] serde_json::Error),
}

impl Error {
    /// For `map_err`: says what was being done to which file.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}
