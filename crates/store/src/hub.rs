//! One commit of a Hub repository, through the standard cache.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFClientSync, HFError};

use crate::repository::size_on_disk;
use crate::{DownloadProgress, Error, HubOptions};

pub(crate) struct Snapshot {
    client: HFClientSync,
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
        let mut snapshot = Self {
            client: builder.build_sync().map_err(|error| explain(error, id, "files"))?,
            commit: OnceLock::new(),
            id: id.to_owned(),
            revision: options.revision.clone().unwrap_or_else(|| "main".to_owned()),
            offline: options.is_offline(),
            progress: options.progress.clone(),
        };
        let Some(anchor) = anchor else { return Ok(snapshot) };
        // Forced, since otherwise an unchanged anchor leaves a branch at the commit last seen.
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
        match self.download(file, false) {
            Ok(path) => Ok(Some(path)),
            // A cache that another tool filled may not record which files are absent.
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(error) => Err(explain(error, &self.id, file)),
        }
    }

    pub(crate) fn size(&self, file: &str) -> Result<Option<u64>, Error> {
        if self.offline {
            return self.file(file)?.as_deref().map(size_on_disk).transpose();
        }
        let (owner, name) = hf_hub::split_id(&self.id);
        let revision = self.commit.get().unwrap_or(&self.revision);
        match self.client.model(owner, name).get_file_metadata().filepath(file).revision(revision).send() {
            Ok(metadata) => Ok(Some(metadata.file_size)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(error) => Err(explain(error, &self.id, file)),
        }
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
