//! A set of files that lies in a folder or on the Hub.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::Error;

/// Told a file's name, the bytes received and the bytes in all, during a download.
pub type DownloadProgress = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

/// Told what went wrong, and how long the pause is before the next try.
pub type PauseNotice = Arc<dyn Fn(&str, Duration) + Send + Sync>;

/// How to reach the Hub. The default follows `HF_TOKEN`, `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`
/// and `HF_HUB_OFFLINE`, and so shares its login and cache with the Python tools.
#[derive(Clone, Default)]
pub struct HubOptions {
    /// A branch, tag or commit; `main` if absent.
    pub revision: Option<String>,
    /// An access token, in place of the environment's.
    pub token: Option<String>,
    /// Use only what is already cached.
    pub offline: bool,
    /// Another Hub's address.
    pub endpoint: Option<String>,
    /// Another folder for downloads.
    pub cache: Option<PathBuf>,
    /// Where to report downloads.
    pub progress: Option<DownloadProgress>,
    /// Where to report waiting, as for a rate limit.
    pub pauses: Option<PauseNotice>,
    /// Asked as a download goes on. Once it is true the download fails, and a later one goes on from there.
    pub is_cancelled: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

/// A file's size, and whether it is yet to be downloaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Size {
    /// The file's size in bytes.
    pub bytes: u64,
    /// The folder that it would be downloaded into. `None` if it is on this machine.
    pub destination: Option<PathBuf>,
}

/// A folder, or one commit of a Hub repository.
pub struct Repository {
    name: String,
    place: Arc<Place>,
    /// The folder inside it that stands for the whole, or empty.
    inside: String,
}

enum Place {
    Folder(PathBuf),
    #[cfg(feature = "network")]
    Hub(Box<crate::hub::Snapshot>),
}

impl Repository {
    /// Opens `name`, a folder if one exists and else a Hub id. The first file that is asked for fixes the
    /// commit, so that all later ones come from the same.
    ///
    /// `anchor` is a small file that a Hub repository must hold, and is fetched at once.
    pub fn open(name: &str, anchor: Option<&str>, options: &HubOptions) -> Result<Self, Error> {
        let place = if Path::new(name).is_dir() {
            if let Some(revision) = options.revision.clone() {
                return Err(Error::RevisionOfFolder { folder: name.into(), revision });
            }
            Place::Folder(name.into())
        } else if is_hub_id(name) && !Path::new(name).exists() {
            Self::on_hub(name, options)?
        } else {
            return Err(Error::NoSuchFolder { name: name.to_owned() });
        };
        let anchor = anchor.filter(|_| !matches!(place, Place::Folder(_)));
        let repository = Self { name: name.to_owned(), place: Arc::new(place), inside: String::new() };
        anchor.map(|anchor| repository.file(anchor)).transpose()?;
        Ok(repository)
    }

    /// Opens a Hub id, whatever folder may have the same name.
    pub(crate) fn open_on_hub(id: &str, options: &HubOptions) -> Result<Self, Error> {
        if !is_hub_id(id) {
            return Err(Error::NoSuchFolder { name: id.to_owned() });
        }
        Ok(Self { name: id.to_owned(), place: Arc::new(Self::on_hub(id, options)?), inside: String::new() })
    }

    /// One of its folders, at the same commit.
    #[must_use]
    pub fn within(&self, folder: &str) -> Self {
        let join =
            |first: &str| Path::new(first).join(folder).to_string_lossy().trim_end_matches('/').to_owned();
        Self { name: join(&self.name), place: self.place.clone(), inside: join(&self.inside) }
    }

    #[cfg(feature = "network")]
    fn on_hub(id: &str, options: &HubOptions) -> Result<Place, Error> {
        Ok(Place::Hub(crate::hub::Snapshot::open(id, options)?.into()))
    }

    #[cfg(not(feature = "network"))]
    fn on_hub(id: &str, _options: &HubOptions) -> Result<Place, Error> {
        Err(Error::NoNetwork { what: id.to_owned() })
    }

    /// The Hub id or the folder, as given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The commit in use; a folder has none.
    pub fn commit(&self) -> Option<&str> {
        match &*self.place {
            Place::Folder(_) => None,
            #[cfg(feature = "network")]
            Place::Hub(snapshot) => snapshot.commit(),
        }
    }

    /// The local path of a file that must exist, downloaded if need be.
    pub fn file(&self, file: &str) -> Result<PathBuf, Error> {
        self.optional_file(file)?.ok_or_else(|| self.why_missing(file))
    }

    /// The error for a file that must exist and was not found.
    pub fn why_missing(&self, file: &str) -> Error {
        let missing = Error::MissingFile { repository: self.name.clone(), file: file.to_owned() };
        self.confirm_absent(file).err().unwrap_or(missing)
    }

    /// For a file that was not found: fails, with the cause, if that was only for want of the Hub.
    pub fn confirm_absent(&self, file: &str) -> Result<(), Error> {
        match &*self.place {
            Place::Folder(_) => self.locate(file).map(drop),
            #[cfg(feature = "network")]
            Place::Hub(snapshot) => snapshot.confirm_absent(&self.locate(file)?),
        }
    }

    /// The local path of a file, or `None` if the repository has no such file. Where the cache stands in for
    /// the Hub, that is any file that it lacks.
    pub fn optional_file(&self, file: &str) -> Result<Option<PathBuf>, Error> {
        match &*self.place {
            Place::Folder(folder) => Ok(Some(folder.join(self.locate(file)?)).filter(|path| path.is_file())),
            #[cfg(feature = "network")]
            Place::Hub(snapshot) => snapshot.file(&self.locate(file)?),
        }
    }

    /// A file's size, or `None` if there is no such file. It downloads nothing, and checks access to a
    /// file that is not here yet.
    pub fn size(&self, file: &str) -> Result<Option<Size>, Error> {
        match &*self.place {
            Place::Folder(_) => self.optional_file(file)?.as_deref().map(size_on_disk).transpose(),
            #[cfg(feature = "network")]
            Place::Hub(snapshot) => snapshot.size(&self.locate(file)?),
        }
    }

    /// Names of shards come from an index file, which may come from a stranger.
    fn locate(&self, file: &str) -> Result<String, Error> {
        if Path::new(file).components().all(|part| matches!(part, Component::Normal(_))) {
            return Ok(Path::new(&self.inside).join(file).to_string_lossy().into_owned());
        }
        Err(Error::OutsideRepository { repository: self.name.clone(), file: file.to_owned() })
    }
}

pub(crate) fn size_on_disk(file: &Path) -> Result<Size, Error> {
    Ok(Size { bytes: file.metadata().map_err(Error::io("read", file))?.len(), destination: None })
}

// Written out so that the token cannot reach a log.
impl fmt::Debug for HubOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("HubOptions");
        fields.field("revision", &self.revision).field("offline", &self.offline).finish_non_exhaustive()
    }
}

/// What to call a repository in files that may be published: a Hub id as it is, and a folder without the path to it.
pub fn public_name(name: &str) -> String {
    let bare = |folder: PathBuf| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Path::new(name).canonicalize().map_or_else(|_| name.to_owned(), bare)
}

fn is_hub_id(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split('/').count() <= 2 && name.split('/').all(is_part)
}

/// What to call an artefact in a result. A local folder says nothing to a reader, and may say too much.
pub fn public_path(path: &str) -> &str {
    if path.starts_with("hf://") { path } else { path.rsplit('/').next().unwrap_or_default() }
}
