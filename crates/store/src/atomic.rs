//! Files that appear whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::Error;

const DRAFT: &str = ".draft-";
/// Some cluster file systems keep locks from other machines' sight, so a draft must be idle too.
const IDLE: Duration = Duration::from_secs(3_600);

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
        sweep(folder);
        let mut builder = tempfile::Builder::new();
        // Temporary files are private by default; results should follow the umask.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let draft = builder.prefix(DRAFT).tempfile_in(folder).map_err(Error::io("write", path))?;
        draft.as_file().try_lock().ok();
        Ok(Self { path: path.to_owned(), draft })
    }

    /// The draft to write to.
    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    #[cfg(feature = "network")]
    pub(crate) fn draft_path(&self) -> &Path {
        self.draft.path()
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

pub(crate) fn is_draft(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DRAFT))
}

/// Whether nothing is at `path`, or only the folders and drafts that an interrupted write leaves.
pub fn is_vacant(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.all(|entry| {
            entry.map(|entry| entry.path()).is_ok_and(|inner| !inner.is_symlink() && is_vacant(&inner))
        }),
        Err(_) => !path.exists() || is_draft(path),
    }
}

/// Deletes the drafts that killed processes left in a folder, the first time that this one writes there.
fn sweep(folder: &Path) {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if !SWEPT.lock().is_ok_and(|mut swept| swept.insert(folder.to_owned())) {
        return;
    }
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let idle = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if is_draft(&entry.path())
            && idle().is_some_and(|idle| idle > IDLE)
            && File::open(entry.path()).is_ok_and(|draft| draft.try_lock_shared().is_ok())
        {
            fs::remove_file(entry.path()).ok();
        }
    }
}

/// Refuses, before any work and without making anything, a file to write that is a folder, is one of the `inputs`, or
/// lies where nothing can be written.
pub fn check_output<'a>(file: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Error> {
    if file.is_dir() {
        return Err(Error::OutputIsFolder { path: file.to_owned() });
    }
    file.parent().into_iter().try_for_each(check_writable)?;
    let Ok(target) = file.canonicalize() else { return Ok(()) };
    let is_input = inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == target));
    if is_input { Err(Error::OutputIsInput { path: file.to_owned() }) } else { Ok(()) }
}

/// Refuses a folder in which nothing could be written, without making it.
pub fn check_writable(folder: &Path) -> Result<(), Error> {
    let whole = std::path::absolute(Path::new(".").join(folder)).map_err(Error::io("write in", folder))?;
    let nearest = whole.ancestors().find(|above| above.exists()).unwrap_or(&whole);
    tempfile::tempfile_in(nearest).map(drop).map_err(Error::io("write in", nearest))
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

    #[test]
    fn only_a_draft_that_is_idle_and_that_nobody_holds_is_swept() {
        let folder = tempfile::tempdir().unwrap();
        let names = [".draft-killed", ".draft-held", "thesis", ".draft-recent"];
        let files = names.map(|name| File::create(folder.path().join(name)).unwrap());
        files[..3].iter().for_each(|file| file.set_modified(std::time::UNIX_EPOCH).unwrap());
        files[1].lock().unwrap();
        write_atomically(&folder.path().join("new"), b"").unwrap();
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [false, true, true, true]);
    }
}
