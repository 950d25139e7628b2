//! SHA-256, in the hexadecimal form that `sha256sum` and the Hub show.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::Error;

/// The checksum of some bytes.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The checksum of a file of any size, in constant memory. A large file from the Hub is stored under its
/// checksum, and is refused if it no longer has that.
pub fn sha256_of_file(path: &Path) -> Result<String, Error> {
    let (found, blob) = (of_contents(path)?, path.canonicalize().map_err(Error::io("read", path))?);
    let is_blob = blob.parent().is_some_and(|folder| folder.ends_with("blobs"));
    let is_checksum = |name: &&str| name.len() == found.len() && hex::decode(name).is_ok();
    match blob.file_name().and_then(|name| name.to_str()).filter(|name| is_blob && is_checksum(name)) {
        Some(name) if name != found => Err(Error::DamagedDownload { file: path.to_owned(), blob }),
        _ => Ok(found),
    }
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
