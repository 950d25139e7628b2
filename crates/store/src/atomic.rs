//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Error;

/// A file being written. Until [`commit`](Self::commit), whatever is at its path stays untouched.
#[derive(Debug)]
pub struct AtomicFile {
    path: PathBuf,
    draft: NamedTempFile,
}

impl AtomicFile {
    /// Starts a file, making its folder if need be.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
        let mut builder = tempfile::Builder::new();
        // Temporary files are private by default; results should follow the umask.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let draft = builder.prefix(".draft-").tempfile_in(folder).map_err(Error::io("write", path))?;
        Ok(Self { path: path.to_owned(), draft })
    }

    /// The draft to write to.
    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// Where the file will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts the finished file in place.
    pub fn commit(self) -> Result<(), Error> {
        self.file().sync_all().map_err(Error::io("write", &self.path))?;
        self.draft.persist(&self.path).map_err(|failure| Error::io("write", &self.path)(failure.error))?;
        Ok(())
    }
}

/// Writes a whole file through an [`AtomicFile`].
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let output = AtomicFile::create(path)?;
    output.file().write_all(bytes).map_err(Error::io("write", path))?;
    output.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_draft_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("results.json");
        write_atomically(&path, b"old").unwrap();
        AtomicFile::create(&path).unwrap().file().write_all(b"half").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
