//! SHA-256, in the hexadecimal form that `sha256sum` and the Hub show.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::Error;

/// The checksum of some bytes.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The checksum of a file of any size, in constant memory. A large file from the Hub is stored under its
/// checksum, and is refused if it no longer has that.
pub fn sha256_of_file(path: &Path) -> Result<String, Error> {
    let found = of_contents(path)?;
    if stored_under(path).is_some_and(|checksum| checksum != found) {
        let blob = path.canonicalize().map_err(Error::io("read", path))?;
        return Err(Error::DamagedDownload { file: path.to_owned(), blob });
    }
    Ok(found)
}

pub(crate) fn is_checksum(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// The name of the blob that a path leads through. Link by link, since the Python client makes the blob a
/// further link, into a store whose names are another kind of hash.
fn stored_under(path: &Path) -> Option<String> {
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let mut steps = std::iter::successors(Some(path.to_owned()), next);
    let blob = steps.find(|step| step.parent().is_some_and(|folder| folder.ends_with("blobs")))?;
    Some(blob.file_name()?.to_str()?.to_owned()).filter(|name| is_checksum(name))
}

fn of_contents(path: &Path) -> Result<String, Error> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path).map_err(Error::io("read", path))?);
    let mut hasher = Sha256::new();
    loop {
        let block = reader.fill_buf().map_err(Error::io("read", path))?;
        if block.is_empty() {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(block);
        let length = block.len();
        reader.consume(length);
    }
}
