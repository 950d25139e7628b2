//! What the cache holds, and clearing it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{Cache, Error};

/// Beside one folder for each stage. Nothing else is ever listed or deleted, since the cache may share its folder.
const KINDS: [&str; 6] = ["dictionaries", "downloads", "held-out", "lenses", "locks", "runs"];

/// One kind of thing in the cache.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Stored {
    /// A stage, such as `activations`, or `dictionaries`, `downloads`, `held-out`, `lenses`, `locks` or `runs`.
    pub name: String,
    /// The number of its files.
    pub files: u64,
    /// Their size in bytes.
    pub bytes: u64,
    #[serde(skip)]
    folder: PathBuf,
}

impl Cache {
    /// Every kind that is there, largest first.
    pub fn list(&self) -> Result<Vec<Stored>, Error> {
        let folders = entries(&self.folder().join("stages"))?
            .into_iter()
            .chain(KINDS.map(|kind| self.folder().join(kind)));
        let measure = |folder: PathBuf| {
            let [files, bytes] = size(&folder)?;
            Ok(Stored {
                name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                files,
                bytes,
                folder,
            })
        };
        let mut all: Vec<Stored> =
            folders.filter(|folder| folder.is_dir()).map(measure).collect::<Result<_, Error>>()?;
        all.sort_by(|a, b| b.bytes.cmp(&a.bytes).then(a.name.cmp(&b.name)));
        Ok(all)
    }
}

impl Stored {
    /// Whether it can be made again. The count of analyses on held-out questions cannot, nor can the viewer's runs.
    pub fn is_derived(&self) -> bool {
        !["held-out", "runs"].contains(&self.name.as_str())
    }

    /// Deletes it. A link is deleted, and not followed.
    pub fn clear(&self) -> Result<(), Error> {
        fs::remove_dir_all(&self.folder).map_err(Error::io("delete", &self.folder))
    }
}

pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    match fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        found => found.map_err(Error::io("read the folder", folder)),
    }
}

/// The files and their bytes. One that another process removes meanwhile counts for nothing.
fn size(path: &Path) -> Result<[u64; 2], Error> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => entries(path)?.iter().try_fold([0, 0], |[files, bytes], inner| {
            size(inner).map(|own| [files + own[0], bytes + own[1]])
        }),
        Ok(found) => Ok([1, found.len()]),
        Err(_) => Ok([0, 0]),
    }
}
