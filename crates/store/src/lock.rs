//! Letting one process do a piece of work while the others that want it wait for the result.

use std::fs::{self, File};
use std::path::Path;

/// Held until it is dropped, or its process dies.
#[derive(Debug)]
#[must_use = "it is released when dropped"]
pub struct Lock {
    _file: Option<File>,
}

impl Lock {
    /// Waits for the lock. A folder that is read-only or has no locks gives none, which only costs work done twice.
    pub(crate) fn wait_for(file: &Path) -> Self {
        let take = || {
            fs::create_dir_all(file.parent()?).ok()?;
            // In a shared folder the file may be another user's, and can still be locked.
            File::create(file).or_else(|_| File::open(file)).ok().filter(|file| file.lock().is_ok())
        };
        Self { _file: take() }
    }
}
