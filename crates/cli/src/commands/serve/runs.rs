//! The runs: those under way in memory, and all of them in a folder that only their user can read.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use dissensus::report::Trace;
use dissensus::store::{Cache, sha256, write_atomically};
use serde_json::{Value, json};

/// The moment at which a run was asked for, in milliseconds since 1970.
pub(super) type RunId = u64;

pub(super) struct Runs {
    folder: PathBuf,
    live: Mutex<BTreeMap<RunId, Live>>,
}

/// A run that is waiting or under way, or has just failed.
#[derive(Default)]
struct Live {
    prompt: String,
    /// Absent while it waits.
    trace: Option<Trace>,
    is_stopped: bool,
    failure: Option<String>,
}

impl Runs {
    /// Those that this user has made with the model and the views of `blank`.
    pub(super) fn of(blank: &Trace, cache: &Cache) -> Result<Self> {
        let setting =
            json!([rustix::process::getuid().as_raw(), blank.fingerprint, blank.block, blank.sources]);
        let folder = cache.folder().join("runs").join(&sha256(setting.to_string().as_bytes())[..16]);
        fs::create_dir_all(&folder)
            .and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o700)))
            .with_context(|| format!("cannot keep runs in {}", folder.display()))?;
        Ok(Self { folder, live: Mutex::default() })
    }

    fn live(&self) -> MutexGuard<'_, BTreeMap<RunId, Live>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn file(&self, id: RunId, extension: &str) -> PathBuf {
        self.folder.join(format!("{id}.{extension}"))
    }

    /// Adds a run that waits.
    pub(super) fn add(&self, prompt: &str) -> RunId {
        let (mut live, now) = (self.live(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let is_free = |id: &RunId| !live.contains_key(id) && !self.file(*id, "json").exists();
        let id = (now.as_millis() as RunId..).find(is_free).unwrap_or_default();
        live.retain(|_, run| run.failure.is_none());
        live.insert(id, Live { prompt: prompt.to_owned(), ..Live::default() });
        id
    }

    /// Shows how far a run has come. Its tokens only ever grow.
    pub(super) fn show(&self, id: RunId, trace: &Trace) {
        let mut live = self.live();
        let shown = live.entry(id).or_default().trace.get_or_insert_with(|| trace.clone());
        let new = &trace.tokens[shown.tokens.len()..];
        let notes = new
            .iter()
            .flat_map(|token| &token.features)
            .filter_map(|own| trace.features.get_key_value(&own.0));
        shown.features.extend(notes.map(|(&feature, note)| (feature, note.clone())));
        shown.tokens.extend_from_slice(new);
        (shown.end, shown.stance_centre) = (trace.end.clone(), trace.stance_centre.clone());
    }

    pub(super) fn stop(&self, id: RunId) {
        self.live().entry(id).and_modify(|run| run.is_stopped = true);
    }

    pub(super) fn is_stopped(&self, id: RunId) -> bool {
        self.live().get(&id).is_some_and(|run| run.is_stopped)
    }

    /// A run is no longer under way.
    pub(super) fn end(&self, id: RunId, failure: Option<String>) {
        match failure {
            Some(_) => self.live().entry(id).or_default().failure = failure,
            None => drop(self.live().remove(&id)),
        }
    }

    /// The prompt also stands by itself, so that a list reads no traces.
    pub(super) fn save(&self, id: RunId, trace: &Trace) -> Result<()> {
        trace.save(&self.file(id, "json"))?;
        Ok(write_atomically(&self.file(id, "txt"), trace.prompt.as_bytes())?)
    }

    pub(super) fn read(&self, id: RunId) -> Result<Trace> {
        ensure!(self.file(id, "json").exists(), "there is no such run with this model and these views");
        let mut trace = Trace::read(&self.file(id, "json"))?;
        // Its server was ended under it.
        trace.end.get_or_insert(Trace::STOPPED.into());
        Ok(trace)
    }

    /// What a page that has so many of a run's `tokens` lacks. A run that is no longer busy comes whole.
    pub(super) fn news(&self, id: RunId, tokens: usize) -> Result<Value> {
        match self.live().get(&id) {
            Some(Live { failure: Some(failure), .. }) => anyhow::bail!("{failure}"),
            Some(Live { trace: None, .. }) => return Ok(json!({"busy": true})),
            Some(Live { trace: Some(trace), .. }) if tokens == 0 => {
                return Ok(json!({"busy": true, "trace": trace}));
            }
            Some(Live { trace: Some(trace), .. }) => {
                let new = trace.tokens.get(tokens..).unwrap_or_default();
                let active = new.iter().flat_map(|token| &token.features);
                let features: BTreeMap<_, _> =
                    active.filter_map(|own| trace.features.get_key_value(&own.0)).collect();
                let rest = json!({"end": trace.end, "stance_centre": trace.stance_centre});
                return Ok(json!({"busy": true, "tokens": new, "features": features, "rest": rest}));
            }
            None => {}
        }
        Ok(json!({"busy": false, "trace": self.read(id)?}))
    }

    /// Each run with the start of its prompt, the latest first.
    pub(super) fn list(&self) -> Result<Value> {
        let going = |(&id, run): (&RunId, &Live)| run.failure.is_none().then(|| (id, run.prompt.clone()));
        let mut prompts: BTreeMap<RunId, String> = self.live().iter().filter_map(going).collect();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if let Some(id) =
                entry.file_name().to_str().and_then(|name| name.strip_suffix(".txt")?.parse().ok())
            {
                prompts.insert(id, fs::read_to_string(entry.path())?);
            }
        }
        let entry = |(id, prompt): (RunId, String)| json!({"run": id, "prompt": String::from_iter(prompt.chars().take(100))});
        Ok(prompts.into_iter().rev().map(entry).collect())
    }
}
