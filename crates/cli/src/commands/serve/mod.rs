//! `dissensus serve`: the viewer, live, for one machine.

mod guard;
mod worker;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use dissensus::report::Trace;
use serde::Deserialize;

use self::worker::{Job, Work};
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

type Queue = State<SyncSender<Job>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Think {
    prompt: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Describe {
    run: String,
    position: usize,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)));
    let listener =
        listener.with_context(|| format!("cannot listen on port {}; choose another --port", args.port))?;
    let (opened, page, (queue, jobs)) = (args.views.open()?, Trace::live_page()?, sync_channel(QUEUE));
    let router = Router::new()
        .route("/", get(async move || Html(page)))
        .route("/think", post(think))
        .route(
            "/describe",
            post(async |queue, Json(Describe { run, position })| {
                submit(queue, Work::Describe { run, position }, LINES)
            }),
        )
        .route(
            "/runs/{run}",
            get(async |queue, Path(run)| submit(queue, Work::Export { run }, "text/html; charset=utf-8")),
        )
        // JSON may spell a byte in six.
        .layer(DefaultBodyLimit::max(7 * LONGEST_PROMPT))
        .layer(middleware::from_fn(guard::own_pages_only))
        .with_state(queue);
    note!("Open http://{}", listener.local_addr()?);
    let server = std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, router).await }));
    worker::serve(opened, jobs);
    server.join().ok().transpose()?;
    anyhow::bail!("the server stopped")
}

const LINES: &str = "application/x-ndjson";

async fn think(queue: Queue, Json(Think { prompt }): Json<Think>) -> Response {
    match prompt.len() {
        _ if prompt.trim().is_empty() => (StatusCode::BAD_REQUEST, "the prompt is empty").into_response(),
        bytes if bytes > LONGEST_PROMPT => (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the prompt has {bytes} bytes, and the limit is {LONGEST_PROMPT}"),
        )
            .into_response(),
        _ => submit(queue, Work::Think { prompt }, LINES),
    }
}

/// Streams what the worker says. When the client leaves, the stream is dropped, and the worker sees that.
fn submit(State(queue): Queue, work: Work, kind: &'static str) -> Response {
    let (reply, mut lines) = tokio::sync::mpsc::unbounded_channel();
    if queue.try_send(Job { work, reply }).is_err() {
        return (
            StatusCode::TOO_MANY_REQUESTS,
            format!("{QUEUE} requests are waiting already; try again later"),
        )
            .into_response();
    }
    let stream = futures_util::stream::poll_fn(move |context| {
        lines.poll_recv(context).map(|line| line.map(Ok::<String, Infallible>))
    });
    ([(header::CONTENT_TYPE, kind)], Body::from_stream(stream)).into_response()
}
