//! One commit of a Hub repository, through the standard cache.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFClientSync, HFError, HFRepositorySync, RepoTypeModel};

use crate::repository::size_on_disk;
use crate::{DownloadProgress, Error, HubOptions, Lock, Size, sha256, sha256_of_file, write_atomically};

pub(crate) struct Snapshot {
    client: HFClientSync,
    folder: PathBuf,
    id: String,
    revision: String,
    commit: OnceLock<String>,
    offline: bool,
    progress: Option<DownloadProgress>,
}

impl Snapshot {
    pub(crate) fn open(id: &str, anchor: Option<&str>, options: &HubOptions) -> Result<Self, Error> {
        let mut builder = HFClient::builder().retry_max_attempts(3);
        if let Some(token) = &options.token {
            builder = builder.token(token);
        }
        if let Some(endpoint) = &options.endpoint {
            builder = builder.endpoint(endpoint);
        }
        if let Some(cache) = &options.cache {
            builder = builder.cache_dir(cache);
        }
        let client = builder.build().map_err(|error| explain(error, id, "files"))?;
        let mut snapshot = Self {
            folder: client.cache_dir().to_owned(),
            client: HFClientSync::from_inner(client).map_err(|error| explain(error, id, "files"))?,
            commit: OnceLock::new(),
            id: id.to_owned(),
            revision: options.revision.clone().unwrap_or_else(|| "main".to_owned()),
            offline: options.is_offline(),
            progress: options.progress.clone(),
        };
        let Some(anchor) = anchor else { return Ok(snapshot) };
        // Forced, since otherwise an unchanged anchor leaves a branch at the commit last seen.
        let _alone = snapshot.lock(anchor);
        let path = match snapshot.download(anchor, !snapshot.offline) {
            Err(unreachable) if is_outage(&unreachable) => {
                snapshot.offline = true;
                snapshot.download(anchor, false).map_err(|_| unreachable)
            }
            result => result,
        };
        path.map_err(|error| explain(error, id, anchor))?;
        Ok(snapshot)
    }

    pub(crate) fn commit(&self) -> Option<&str> {
        self.commit.get().map(String::as_str)
    }

    pub(crate) fn file(&self, file: &str) -> Result<Option<PathBuf>, Error> {
        let _alone = self.lock(file);
        let is_new = self.cached(file).is_none();
        match self.download(file, false) {
            Ok(path) => self.check(&path, is_new).map(|()| Some(path)),
            // A cache that another tool filled may not record which files are absent.
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(error) => Err(explain(error, &self.id, file)),
        }
    }

    pub(crate) fn size(&self, file: &str) -> Result<Option<Size>, Error> {
        let cached = self.cached(file);
        if cached.is_some() || self.offline {
            return cached.as_deref().map(size_on_disk).transpose();
        }
        match self.repository().get_file_metadata().filepath(file).revision(self.revision()).send() {
            Ok(found) => Ok(Some(Size { bytes: found.file_size, destination: Some(self.folder.clone()) })),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(error) => Err(explain(error, &self.id, file)),
        }
    }

    /// Hashes a file when it arrives, and again whenever it has been written to since.
    fn check(&self, file: &Path, is_new: bool) -> Result<(), Error> {
        let found = file.metadata().map_err(Error::io("read", file))?;
        let stamp = self.marker(&format!("{file:?} {} {:?}", found.len(), found.modified().ok()));
        if stamp.exists() {
            return Ok(());
        }
        match sha256_of_file(file) {
            // A download that ended early without saying so must not stay in the cache.
            Err(Error::DamagedDownload { blob, .. }) if is_new => {
                std::fs::remove_file(&blob).map_err(Error::io("delete", &blob))?;
                let (what, source) = (file.display().to_string(), "it arrived cut off or damaged".into());
                Err(Error::Download { what, source })
            }
            // A cache that is read-only only costs the hash each time.
            found => found.map(|_| write_atomically(&stamp, b"").unwrap_or_default()),
        }
    }

    /// The client waits only ten seconds for another process's download, and then makes it again.
    fn lock(&self, file: &str) -> Option<Lock> {
        (!self.offline).then(|| Lock::wait_for(&self.marker(&format!("{} {file}", self.id))))
    }

    /// An empty file that stands for `fact`, in a folder that the Python tools pass over.
    fn marker(&self, fact: &str) -> PathBuf {
        self.folder.join(".locks/dissensus").join(sha256(fact.as_bytes()))
    }

    fn repository(&self) -> HFRepositorySync<RepoTypeModel> {
        let (owner, name) = hf_hub::split_id(&self.id);
        self.client.model(owner, name)
    }

    /// The commit, once a file has fixed it.
    fn revision(&self) -> &str {
        self.commit().unwrap_or(&self.revision)
    }

    fn cached(&self, file: &str) -> Option<PathBuf> {
        let repository = self.repository();
        repository.download_file().filename(file).revision(self.revision()).local_files_only(true).send().ok()
    }

    fn download(&self, file: &str, force: bool) -> Result<PathBuf, HFError> {
        let reporter =
            self.progress.clone().map(|report| Progress::new(Reporter { file: file.into(), report }));
        self.repository()
            .download_file()
            .filename(file)
            .revision(self.revision())
            .local_files_only(self.offline)
            .force_download(force)
            .maybe_progress(reporter)
            .send()
            .inspect(|path| drop(self.commit.set(commit_of(path, file))))
    }
}

/// The cache keeps a file at `snapshots/<commit>/<file>`.
fn commit_of(path: &Path, file: &str) -> String {
    let snapshot = path.ancestors().nth(Path::new(file).components().count());
    snapshot.and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
}

fn is_outage(error: &HFError) -> bool {
    match error {
        HFError::Request { .. } | HFError::RateLimited { .. } => true,
        HFError::Http { context } => context.status.is_server_error(),
        _ => false,
    }
}

fn explain(error: HFError, id: &str, file: &str) -> Error {
    let (repository, file) = (id.to_owned(), file.to_owned());
    match error {
        HFError::AuthRequired { .. } | HFError::Forbidden { .. } | HFError::RepoNotFound { .. } => {
            Error::Gated { repository }
        }
        HFError::EntryNotFound { .. } | HFError::RevisionNotFound { .. } => {
            Error::MissingFile { repository, file }
        }
        HFError::LocalEntryNotFound { .. } => Error::NotCached { repository, file },
        other => Error::Download { what: format!("{file} of {id}"), source: other.into() },
    }
}

struct Reporter {
    file: String,
    report: DownloadProgress,
}

impl ProgressHandler for Reporter {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files
                    .iter()
                    .for_each(|file| (self.report)(&self.file, file.bytes_completed, file.total_bytes));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => {
                (self.report)(&self.file, *bytes_completed, *total_bytes);
            }
            _ => {}
        }
    }
}
