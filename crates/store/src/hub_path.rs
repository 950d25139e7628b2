//! Paths of the form `hf://owner/repo/path?revision=…`.

use std::path::PathBuf;

use crate::{Error, HubOptions, Repository};

/// A file or folder in a Hub repository.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HubPath {
    /// `owner/repo`
    pub repository: String,
    /// The path inside it, which may be empty.
    pub inside: String,
    /// A branch, tag or commit.
    pub revision: Option<String>,
}

impl HubPath {
    /// `None` if `path` is not of this form.
    pub fn parse(path: &str) -> Option<Self> {
        let path = path.strip_prefix("hf://")?;
        let (address, revision) = path.split_once("?revision=").unzip();
        let mut parts = address.unwrap_or(path).trim_end_matches('/').splitn(3, '/');
        Some(Self {
            repository: format!("{}/{}", parts.next()?, parts.next()?),
            inside: parts.next().unwrap_or_default().to_owned(),
            revision: revision.map(str::to_owned),
        })
    }

    /// Its repository. The revision in `options` is a model's, and is not used.
    pub fn open(&self, options: &HubOptions) -> Result<Repository, Error> {
        let options = HubOptions { revision: self.revision.clone(), ..options.clone() };
        Repository::open_on_hub(&self.repository, &options)
    }

    /// The local path of a file on the Hub, downloaded if need be. Any other path is returned as it is.
    pub fn fetch(path: &str, options: &HubOptions) -> Result<PathBuf, Error> {
        Self::parse(path).map_or(Ok(path.into()), |path| path.open(options)?.file(&path.inside))
    }
}
