//! Public files, identified by address and checksum.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::digest::is_checksum;
use crate::{Cache, Error, sha256_of_file};

/// A file that is downloaded once and never used unless its checksum is right.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pinned {
    /// Where it is published.
    pub url: String,
    /// Its SHA-256 checksum, in hexadecimal.
    pub sha256: String,
}

impl Pinned {
    /// The file's local path: from `data`, a folder that stands in for downloads, if one is given,
    /// and else from the cache, downloaded if need be.
    pub fn get(&self, data: Option<&Path>, cache: &Cache) -> Result<PathBuf, Error> {
        if !is_checksum(&self.sha256) {
            return Err(Error::BadChecksum { checksum: self.sha256.clone() });
        }
        if let Some(folder) = data {
            let path = self.find_in(folder)?;
            self.verify(&path.display().to_string(), sha256_of_file(&path)?)?;
            return Ok(path);
        }
        let path = cache.folder().join("downloads").join(self.sha256.to_lowercase()).join(self.file_name());
        if !sha256_of_file(&path).is_ok_and(|found| found.eq_ignore_ascii_case(&self.sha256)) {
            self.download(&path)?;
        }
        Ok(path)
    }

    fn file_name(&self) -> &str {
        let address = self.url.split(['?', '#']).next().unwrap_or_default();
        Path::new(address).file_name().and_then(|name| name.to_str()).unwrap_or("download")
    }

    fn find_in(&self, folder: &Path) -> Result<PathBuf, Error> {
        let inside = |entries: fs::ReadDir| entries.flatten().map(|entry| entry.path());
        let mut places: Vec<PathBuf> =
            inside(fs::read_dir(folder).map_err(Error::io("read the folder", folder))?).collect();
        let deeper: Vec<PathBuf> = places.iter().flat_map(fs::read_dir).flat_map(inside).collect();
        places.extend(deeper.into_iter().chain([folder.to_owned()]));
        places.sort();
        places.iter().map(|place| place.join(self.file_name())).find(|path| path.is_file()).ok_or_else(|| {
            Error::NotInDataFolder { folder: folder.to_owned(), file: self.file_name().to_owned() }
        })
    }

    fn verify(&self, what: &str, found: String) -> Result<(), Error> {
        if found.eq_ignore_ascii_case(&self.sha256) {
            return Ok(());
        }
        Err(Error::Checksum { what: what.to_owned(), expected: self.sha256.clone(), found })
    }

    #[cfg(feature = "network")]
    fn download(&self, path: &Path) -> Result<(), Error> {
        use crate::http::Http;

        let failed = |source| Error::Download { what: self.url.clone(), source };
        let url = reqwest::Url::parse(&self.url).map_err(|error| failed(error.into()))?;
        let output = crate::AtomicFile::create(path)?;
        Http::new(None, None)
            .and_then(|http| http.download(&self.url, &url, None, output.file(), |_| Ok(())))
            .map_err(|trouble| failed(trouble.into()))?;
        self.verify(&self.url, sha256_of_file(output.draft_path())?)?;
        output.commit()
    }

    #[cfg(not(feature = "network"))]
    fn download(&self, _path: &Path) -> Result<(), Error> {
        Err(Error::NoNetwork { what: self.url.clone() })
    }
}
