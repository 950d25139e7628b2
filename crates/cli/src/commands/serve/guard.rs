//! Keeps other sites' pages from using the server through the user's browser.

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

/// A foreign Host is a name that was made to point here, and a foreign Origin is another site's script.
/// Any port will do, so that the server can be reached through an SSH tunnel.
pub(super) async fn own_pages_only(request: Request, next: Next) -> Response {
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
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
