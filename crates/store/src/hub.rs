//! One commit of a Hub repository, through the standard cache.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFClientSync, HFError};

use crate::repository::size_on_disk;
use crate::{DownloadProgress, Error, HubOptions, Lock, Size, sha256, sha256_of_file};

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
        let is_new = !self.has(file);
        match self.download(file, false) {
            Ok(path) if is_new => checked(path).map(Some),
            Ok(path) => Ok(Some(path)),
            // A cache that another tool filled may not record which files are absent.
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(error) => Err(explain(error, &self.id, file)),
        }
    }

    pub(crate) fn size(&self, file: &str) -> Result<Option<Size>, Error> {
        if self.offline {
            return self.file(file)?.as_deref().map(size_on_disk).transpose();
        }
        let (owner, name) = hf_hub::split_id(&self.id);
        let revision = self.commit.get().unwrap_or(&self.revision);
        match self.client.model(owner, name).get_file_metadata().filepath(file).revision(revision).send() {
            Ok(metadata) => Ok(Some(Size {
                bytes: metadata.file_size,
                destination: (!self.has(file)).then(|| self.folder.clone()),
            })),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(error) => Err(explain(error, &self.id, file)),
        }
    }

    /// The client waits only ten seconds for another process's download, and then makes it again.
    fn lock(&self, file: &str) -> Option<Lock> {
        let name = sha256(format!("{} {file}", self.id).as_bytes());
        (!self.offline).then(|| Lock::wait_for(&self.folder.join(".locks/dissensus").join(name)))
    }

    fn has(&self, file: &str) -> bool {
        let ((owner, name), revision) =
            (hf_hub::split_id(&self.id), self.commit.get().unwrap_or(&self.revision));
        let repository = self.client.model(owner, name);
        repository.download_file().filename(file).revision(revision).local_files_only(true).send().is_ok()
    }

    fn download(&self, file: &str, force: bool) -> Result<PathBuf, HFError> {
        let (owner, name) = hf_hub::split_id(&self.id);
        let reporter =
            self.progress.clone().map(|report| Progress::new(Reporter { file: file.into(), report }));
        self.client
            .model(owner, name)
            .download_file()
            .filename(file)
            .revision(self.commit.get().unwrap_or(&self.revision))
            .local_files_only(self.offline)
            .force_download(force)
            .maybe_progress(reporter)
            .send()
            .inspect(|path| drop(self.commit.set(commit_of(path, file))))
    }
}

/// A download that ended early without saying so must not stay in the cache.
fn checked(file: PathBuf) -> Result<PathBuf, Error> {
    match sha256_of_file(&file) {
        Err(Error::DamagedDownload { file, blob }) => {
            std::fs::remove_file(&blob).map_err(Error::io("delete", &blob))?;
            Err(Error::Download {
                what: file.display().to_string(),
                source: "it arrived cut off or damaged".into(),
            })
        }
        found => found.map(|_| file),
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
