//! Getting files and keeping results: model repositories on the Hugging Face Hub or in a folder,
//! downloads pinned by checksum, atomic writes, a cache for long stages and for activations, and jobs done
//! in shards. It also has what all long work shares: the [`Observer`], and the [kinds of error](ErrorKind).
//!
//! ```
//! use dissensus_store::{Cache, Key};
//!
//! let folder = tempfile::tempdir()?;
//! let cache = Cache::at(folder.path());
//! let key = Key::new("lengths", &("a passage", 22))?;
//! assert_eq!(cache.remember(&key, || Ok::<_, dissensus_store::Error>(9))?, 9);
//! assert_eq!(cache.recall(&key), Some(9));
//! assert_eq!(cache.recall::<i32>(&Key::new("lengths", &("a passage", 23))?), None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod activations;
mod atomic;
mod cache;
mod checksums;
mod digest;
mod error;
#[cfg(feature = "network")]
mod http;
#[cfg(feature = "network")]
mod hub;
mod hub_path;
mod inventory;
mod lock;
mod pinned;
mod progress;
mod repository;
mod shards;
mod space;

pub use activations::{Activations, PromptId, Record};
pub use atomic::{AtomicFile, check_output, check_writable, is_vacant, write_atomically};
pub use cache::{Cache, Key};
pub use checksums::{Verified, remembered_sha256};
pub use digest::{sha256, sha256_of_file};
pub use error::{Error, ErrorKind};
pub use hub_path::HubPath;
pub use inventory::Stored;
pub use lock::Lock;
pub use pinned::Pinned;
pub use progress::{Observer, Progress};
pub use repository::{DownloadProgress, HubOptions, PauseNotice, Repository, Size, public_name, public_path};
pub use shards::{Facts, Shard, Shards};
pub use space::{check_space, free_space, readable};

/// The name and version that outputs carry.
pub const SOFTWARE: &str = concat!("dissensus ", env!("CARGO_PKG_VERSION"));
