//! Room on the disk, asked before long work and not found out after it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Error;

/// The bytes that can be written at `path`, which need not exist yet. `None` if the system does not tell.
pub fn free_space(path: &Path) -> Option<u64> {
    let volume = rustix::fs::statvfs(existing(path)).ok().filter(|volume| volume.f_blocks > 0)?;
    Some(volume.f_bavail.saturating_mul(volume.f_frsize))
}

/// Refuses `work` unless each folder has room for its bytes. Folders on one volume share its room.
pub fn check_space(work: &'static str, needs: &[(&Path, u64)]) -> Result<(), Error> {
    let mut volumes = BTreeMap::new();
    for &(folder, bytes) in needs {
        let volume = existing(folder).metadata().ok().map(|found| found.dev());
        volumes.entry(volume).or_insert((folder, 0)).1 += bytes;
    }
    volumes.into_values().try_for_each(|(folder, needed)| match free_space(folder) {
        Some(free) if free < needed => Err(Error::NoSpace { work, folder: folder.to_owned(), needed, free }),
        _ => Ok(()),
    })
}

/// A number of bytes as people read it, such as `5.4 GB`.
pub fn readable(bytes: u64) -> impl std::fmt::Display {
    bytesize::ByteSize(bytes).display().si()
}

fn existing(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_folders_on_one_volume_share_its_room() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = ["not/yet", "nor/this"].map(|name| folder.path().join(name));
        let most = free_space(&first).unwrap() / 3 * 2;
        assert!(check_space("this", &[(&first, most)]).is_ok());
        let refusal = check_space("this", &[(&first, most), (&second, most)]).unwrap_err();
        assert!(matches!(refusal, Error::NoSpace { needed, .. } if needed == 2 * most));
    }
}
