//! A file's bytes, from wherever an earlier try left off.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::FileExt;

use reqwest::header::{HeaderMap, HeaderValue, RANGE};
use reqwest::{Method, StatusCode, Url};

use super::{Http, Trouble, header};

impl Http {
    /// Completes `file`, which holds the start of what is at `url`. `size` is the whole's, if it is known.
    /// `progress` is told the bytes that are there, and may end it.
    pub(crate) fn download(
        &self,
        what: &str,
        url: &Url,
        size: Option<u64>,
        file: &File,
        progress: impl Fn(u64) -> std::io::Result<()>,
    ) -> Result<(), Trouble> {
        self.patiently(what, || {
            let had = file.metadata()?.len();
            if size.is_some_and(|size| had >= size) && had > 0 {
                return Ok(());
            }
            let has_ended = self.receive(url, had, file, &progress)?;
            let received = file.metadata()?.len();
            // A proxy may pass a cut body on as if it were whole.
            if size.map_or(has_ended, |size| received >= size) {
                return Ok(());
            }
            Err(Trouble::Cut { received, has_advanced: received > had })
        })
    }

    /// Returns whether the body ended as announced.
    fn receive(
        &self,
        url: &Url,
        had: u64,
        file: &File,
        progress: impl Fn(u64) -> std::io::Result<()>,
    ) -> Result<bool, Trouble> {
        let range = HeaderValue::from_str(&format!("bytes={had}-")).ok().filter(|_| had > 0);
        let headers: HeaderMap = range.map(|range| (RANGE, range)).into_iter().collect();
        let Some(mut answer) = self.follow(Method::GET, url, headers, |_| false)?.pop() else {
            return Ok(false);
        };
        // A server may ignore the range, and start again.
        let mut at = match answer.status() {
            StatusCode::PARTIAL_CONTENT => header(answer.headers(), "content-range")
                .and_then(|range| range.strip_prefix("bytes ")?.split('-').next()?.parse().ok())
                .filter(|&start| start <= had)
                .ok_or(Trouble::Unexpected("it sends another part than was asked for"))?,
            _ => 0,
        };
        let mut buffer = vec![0; 1 << 20];
        loop {
            match answer.read(&mut buffer) {
                Ok(0) => return Ok(true),
                Ok(length) => {
                    // By position, so that two processes on a file system without locks write the same file.
                    file.write_all_at(&buffer[..length], at)?;
                    at += length as u64;
                    progress(at)?;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return Ok(false),
            }
        }
    }
}
