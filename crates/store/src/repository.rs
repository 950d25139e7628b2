//! A set of files that lies in a folder or on the Hub.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::Error;

/// Told a file's name, the bytes received and the bytes in all, during a download.
pub type DownloadProgress = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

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
}

/// A file's size, and whether it is yet to be downloaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Size {
    /// Its bytes.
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
    Hub(crate::hub::Snapshot),
}

impl Repository {
    /// Opens `name`, a folder if one exists and else a Hub id. The first file fetched fixes the
    /// commit, so that all later ones come from the same.
    ///
    /// `anchor` is a small file that the repository must hold. With one, a branch is followed to its
    /// newest commit; without, it stays where the cache last saw it while that first file is unchanged.
    pub fn open(name: &str, anchor: Option<&str>, options: &HubOptions) -> Result<Self, Error> {
        let place = if Path::new(name).is_dir() {
            if let Some(revision) = options.revision.clone() {
                return Err(Error::RevisionOfFolder { folder: name.into(), revision });
            }
            Place::Folder(name.into())
        } else if is_hub_id(name) {
            Self::on_hub(name, anchor, options)?
        } else {
            return Err(Error::NoSuchFolder { name: name.to_owned() });
        };
        Ok(Self { name: name.to_owned(), place: Arc::new(place), inside: String::new() })
    }

    /// One of its folders, at the same commit.
    #[must_use]
    pub fn within(&self, folder: &str) -> Self {
        let join =
            |first: &str| Path::new(first).join(folder).to_string_lossy().trim_end_matches('/').to_owned();
        Self { name: join(&self.name), place: self.place.clone(), inside: join(&self.inside) }
    }

    #[cfg(feature = "network")]
    fn on_hub(id: &str, anchor: Option<&str>, options: &HubOptions) -> Result<Place, Error> {
        crate::hub::Snapshot::open(id, anchor, options).map(Place::Hub)
    }

    #[cfg(not(feature = "network"))]
    fn on_hub(id: &str, _anchor: Option<&str>, _options: &HubOptions) -> Result<Place, Error> {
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
        self.optional_file(file)?
            .ok_or_else(|| Error::MissingFile { repository: self.name.clone(), file: file.to_owned() })
    }

    /// The local path of a file, or `None` if the repository has no such file.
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

impl HubOptions {
    /// Whether these options or `HF_HUB_OFFLINE` forbid the network.
    #[cfg(feature = "network")]
    pub(crate) fn is_offline(&self) -> bool {
        let is_true = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        self.offline || std::env::var("HF_HUB_OFFLINE").is_ok_and(is_true)
    }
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
    name.split('/').count() <= 2 && name.split('/').all(is_part) && !Path::new(name).exists()
}
