//! Keeps the server from the machine's other users, and from other sites' pages in the user's browser.

use std::fmt;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

/// The first part of every path. It is new at each start, since whoever took the port in between may have seen the last.
#[derive(Clone)]
pub(super) struct Secret(String);

impl Secret {
    pub(super) fn new() -> Result<Self, getrandom::Error> {
        Ok(Self(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?)))
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A foreign Host is a name that was made to point here, and a foreign Origin is another site's script.
/// Any port will do, so that the server can be reached through an SSH tunnel.
pub(super) async fn own_pages_only(State(secret): State<Secret>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_loopback = !host.contains('@')
        && host
            .parse::<Authority>()
            .is_ok_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host()));
    if !is_loopback {
        return (StatusCode::FORBIDDEN, "the Host must be 127.0.0.1 or localhost").into_response();
    }
    if headers.get_all(header::ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
        return (StatusCode::FORBIDDEN, "the Origin must be this server's own page").into_response();
    }
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    if !bool::from(given.as_bytes().ct_eq(secret.0.as_bytes())) {
        let refusal = "open the whole address that `dissensus serve` printed; it changes at each start, and the runs are listed there";
        return (StatusCode::FORBIDDEN, refusal).into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
