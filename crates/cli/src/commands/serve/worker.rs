//! The one thread that owns the models, and serves requests in turn.

use std::ops::ControlFlow;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dissensus::report::Trace;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot::Sender;

use super::runs::{RunId, Runs};
use crate::views::Opened;

/// The most of a reply that is lost if the server is ended under it.
const BETWEEN_SAVES: Duration = Duration::from_secs(2);

pub(super) enum Job {
    /// It goes on whether or not a page is watching, so that a reload loses nothing.
    Think(RunId, String),
    /// It is dropped if its page has left.
    Add(RunId, Addition, Sender<Result<Value>>),
}

/// A further view of a run that has ended.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Addition {
    Describe(usize),
    Pin(String),
}

pub(super) fn serve(mut opened: Opened, runs: &Runs, jobs: Receiver<Job>) {
    for job in jobs {
        match job {
            Job::Think(id, prompt) => {
                runs.end(id, think(&opened, runs, id, &prompt).err().map(|error| format!("{error:#}")));
            }
            Job::Add(.., reply) if reply.is_closed() => {}
            Job::Add(id, addition, reply) => {
                let added = add(&mut opened, runs, id, addition, || !reply.is_closed());
                reply.send(added).ok();
            }
        }
    }
}

fn think(
    Opened { thinker, options, sampling, .. }: &Opened,
    runs: &Runs,
    id: RunId,
    prompt: &str,
) -> Result<()> {
    ensure!(!runs.is_stopped(id), "it was stopped before it began");
    let mut saved = Instant::now();
    let hear = |trace: &Trace| {
        runs.show(id, trace);
        if saved.elapsed() > BETWEEN_SAVES {
            // A failure to save shows at the end.
            runs.save(id, trace).ok();
            saved = Instant::now();
        }
        if runs.is_stopped(id) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut trace = thinker.think(prompt, *options, *sampling, hear)?;
    runs.show(id, &trace);
    runs.save(id, &trace)?;
    let words = thinker.usual_words(&trace);
    thinker.pin(&mut trace, &words)?;
    runs.save(id, &trace)
}

fn add(
    opened: &mut Opened,
    runs: &Runs,
    id: RunId,
    addition: Addition,
    is_wanted: impl Fn() -> bool,
) -> Result<Value> {
    let mut trace = runs.read(id)?;
    let added = match addition {
        Addition::Describe(position) => {
            opened.thinker.describe(&mut trace, &[position], |_| {}, is_wanted)?;
            trace.tokens.iter().map(|token| json!(token.description)).collect()
        }
        Addition::Pin(word) => {
            opened.thinker.pin(&mut trace, &[word])?;
            json!(trace.words)
        }
    };
    runs.save(id, &trace)?;
    Ok(added)
}
