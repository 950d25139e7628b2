//! `dissensus serve`: the viewer, live, for one user of one machine.

mod guard;
mod runs;
mod worker;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context, Result};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use dissensus::report::Trace;
use dissensus::store::Cache;
use serde::Deserialize;
use serde_json::{Value, json};

use self::guard::Secret;
use self::runs::{RunId, Runs};
use self::worker::{Addition, Job};
use super::Outcome;
use crate::views::ViewOptions;

const LONGEST_PROMPT: usize = 16_384;
/// The requests that may wait while one is served.
const QUEUE: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// On 127.0.0.1; 0 takes any that is free
    #[arg(long, default_value_t = 8642)]
    port: u16,
    #[command(flatten)]
    views: ViewOptions,
}

#[derive(Clone)]
struct Server {
    runs: Arc<Runs>,
    queue: SyncSender<Job>,
}

type Refusal = (StatusCode, String);
type Answer = Result<Json<Value>, Refusal>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Think {
    prompt: String,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)));
    let listener =
        listener.with_context(|| format!("cannot listen on port {}; choose another --port", args.port))?;
    let (opened, page, secret) = (args.views.open()?, Trace::live_page()?, Secret::new()?);
    let (runs, (queue, jobs)) =
        (Arc::new(Runs::of(opened.thinker.blank(), &Cache::standard()?)?), sync_channel(QUEUE));
    note!("Open http://{}/{secret}/", listener.local_addr()?);
    let router = Router::new()
        .route("/{secret}/", get(async move || Html(page)))
        .route("/{secret}/runs", get(async |State(Server { runs, .. })| answer(runs.list())).post(think))
        .route("/{secret}/runs/{run}", post(add))
        .route("/{secret}/runs/{run}/stop", post(stop))
        .route("/{secret}/runs/{run}/from/{tokens}", get(news))
        // JSON may spell a byte in six.
        .layer(DefaultBodyLimit::max(7 * LONGEST_PROMPT))
        .layer(middleware::from_fn_with_state(secret, guard::own_pages_only))
        .with_state(Server { runs: Arc::clone(&runs), queue });
    let server = std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, router).await }));
    worker::serve(opened, &runs, jobs);
    server.join().ok().transpose()?;
    anyhow::bail!("the server stopped")
}

fn answer(found: Result<Value>) -> Answer {
    found.map(Json).map_err(|error| (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")))
}

impl Server {
    fn submit(&self, job: Job) -> Result<(), Refusal> {
        let full = |_| {
            (StatusCode::TOO_MANY_REQUESTS, format!("{QUEUE} requests are waiting already; try again later"))
        };
        self.queue.try_send(job).map_err(full)
    }
}

async fn think(State(server): State<Server>, Json(Think { prompt }): Json<Think>) -> Answer {
    if prompt.trim().is_empty() {
        return Err((StatusCode::BAD_REQUEST, "the prompt is empty".into()));
    }
    if prompt.len() > LONGEST_PROMPT {
        let refusal = format!("the prompt has {} bytes, and the limit is {LONGEST_PROMPT}", prompt.len());
        return Err((StatusCode::PAYLOAD_TOO_LARGE, refusal));
    }
    let run = server.runs.add(&prompt);
    server.submit(Job::Think(run, prompt)).inspect_err(|_| server.runs.end(run, None))?;
    Ok(Json(json!(run)))
}

async fn news(State(server): State<Server>, Path((_, run, tokens)): Path<(String, RunId, usize)>) -> Answer {
    answer(server.runs.news(run, tokens))
}

async fn stop(State(server): State<Server>, Path((_, run)): Path<(String, RunId)>) -> Json<()> {
    server.runs.stop(run);
    Json(())
}

/// When the page leaves, this is dropped, and the worker sees that.
async fn add(
    State(server): State<Server>,
    Path((_, run)): Path<(String, RunId)>,
    Json(addition): Json<Addition>,
) -> Answer {
    let (reply, added) = tokio::sync::oneshot::channel();
    server.submit(Job::Add(run, addition, reply))?;
    answer(added.await.unwrap_or_else(|error| Err(error.into())))
}
