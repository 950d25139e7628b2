//! Getting files and keeping results: model repositories on the Hugging Face Hub or in a folder,
//! downloads pinned by checksum, atomic writes, a cache for long stages, and jobs done in shards.
//!
//! ```
//! use dissensus_store::{Cache, Key};
//!
//! let folder = tempfile::tempdir()?;
//! let cache = Cache::at(folder.path());
//! cache.put(&Key::new("states", &("a passage", 22))?, b"result")?;
//! assert_eq!(cache.get(&Key::new("states", &("a passage", 22))?), Some(b"result".to_vec()));
//! assert_eq!(cache.get(&Key::new("states", &("a passage", 23))?), None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod cache;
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
mod repository;
mod shards;
mod space;

pub use atomic::{AtomicFile, write_atomically};
pub use cache::{Cache, Key};
pub use digest::{sha256, sha256_of_file};
pub use error::Error;
pub use hub_path::HubPath;
pub use inventory::Stored;
pub use lock::Lock;
pub use pinned::Pinned;
pub use repository::{DownloadProgress, HubOptions, PauseNotice, Repository, Size, public_name};
pub use shards::{Facts, Shard, Shards};
pub use space::{check_space, free_space, readable};

/// The name and version that outputs carry.
pub const SOFTWARE: &str = concat!("dissensus ", env!("CARGO_PKG_VERSION"));
