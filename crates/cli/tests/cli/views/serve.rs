//! The server on loopback: its guards, its queue and its runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{Running, Scratch};

pub(super) struct Server {
    _process: Running,
    address: String,
    secret: String,
}

impl Server {
    pub(super) fn start(scratch: &Scratch, flags: &str) -> Self {
        let mut process =
            scratch.command(&format!("serve --port 0 {flags}")).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let url = log.find_map(|line| line.unwrap().strip_prefix("Open http://").map(String::from)).unwrap();
        let (address, secret) = url.trim_end_matches('/').split_once('/').unwrap();
        Self { _process: Running(process), address: address.into(), secret: secret.into() }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/{}/", self.address, self.secret)
    }

    /// The status and the body. `SECRET` and `OWN` stand for its secret and its address.
    fn send(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        let (mut connection, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let head =
            format!("{request} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {}", body.len());
        write!(
            connection,
            "{}\r\n\r\n{body}",
            head.replace("OWN", &self.address).replace("SECRET", &self.secret)
        )
        .unwrap();
        connection.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// Asks for a run until `is_enough` holds. A refusal comes as its text.
    fn watch(&self, run: &str, is_enough: impl Fn(&Value) -> bool) -> Value {
        let ask = |_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            let body = self.send(&format!("GET /SECRET/runs/{run}/from/0"), OWN, "").1;
            serde_json::from_str::<Value>(&body).unwrap_or(body.into())
        };
        (0..6_000).map(ask).find(|news| news.is_string() || is_enough(news)).unwrap()
    }
}

const OWN: &str = "Host: OWN\r\nContent-Type: application/json";
const THINK: &str = "POST /SECRET/runs";
const HI: &str = r#"{"prompt": "Hi"}"#;

/// The flags for a model that has no token to stop at, so that each reply would run to 8,000 tokens.
pub(super) fn endless(scratch: &Scratch) -> &'static str {
    for file in ["model.safetensors", "tokenizer.json"] {
        scratch.write(&format!("long/{file}"), std::fs::read(scratch.path("chat/qwen3").join(file)).unwrap());
    }
    scratch.write(
        "long/config.json",
        scratch.read("chat/qwen3/config.json").replace("1024", "8192, \"eos_token_id\": []"),
    );
    "--model long --max-tokens 8000"
}

#[test]
fn only_its_own_page_is_served_and_only_prompts_within_the_limit() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, "--model chat/qwen3 --max-tokens 3");
    assert!(server.address.starts_with("127.0.0.1:"));
    let with_origin = |origin: &str| format!("{OWN}\r\nOrigin: {origin}");
    let prompt = |bytes| json!({"prompt": "x".repeat(bytes)}).to_string();
    for (headers, body, status, said) in [
        (OWN.to_owned(), HI, 200, ""),
        (with_origin("http://OWN"), HI, 200, ""),
        (with_origin("http://other.example"), HI, 403, "Origin"),
        (with_origin("http://127.0.0.1:1"), HI, 403, "Origin"),
        (with_origin("null"), HI, 403, "Origin"),
        (OWN.replace("OWN", "localhost.other.example"), HI, 403, "Host"),
        (OWN.replace("application/json", "text/plain"), HI, 415, "Content-Type"),
        (OWN.to_owned(), &prompt(16_385), 413, "the limit is 16384"),
        (OWN.to_owned(), &prompt(0), 400, "empty"),
    ] {
        let (found, text) = server.send(THINK, &headers, body);
        assert!(found == status && text.contains(said), "{headers}: {found} {text}");
    }
    let failure = server.watch(&server.send(THINK, OWN, &prompt(2_000)).1, |_| false);
    assert!(failure.as_str().unwrap().contains("this model takes 1 to 1024"));
}

#[test]
fn without_the_secret_nothing_can_be_sent_or_read_and_the_runs_files_are_private() {
    let scratch = Scratch::new();
    let [earlier, server] = [(); 2].map(|()| Server::start(&scratch, "--model chat/qwen3 --max-tokens 3"));
    let run = server.send(THINK, OWN, HI).1;
    server.watch(&run, |news| news["busy"] == false);
    for start in ["", "/", "/SECRETx", &format!("/{}", &server.secret[..31]), &format!("/{}", earlier.secret)]
    {
        for (method, path) in
            [("GET", "/".into()), ("GET", "/runs".into()), ("POST", "/runs".into())].into_iter().chain(
                [("GET", "/from/0"), ("POST", "/stop"), ("POST", "")]
                    .map(|own| (own.0, format!("/runs/{run}{}", own.1))),
            )
        {
            assert_eq!(server.send(&format!("{method} {start}{path}"), OWN, "").0, 403, "{start}{path}");
        }
    }
    let folder = std::fs::read_dir(scratch.path("cache/runs")).unwrap().next().unwrap().unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    scratch.json("cache clear --all");
    assert!(server.send("GET /SECRET/runs", OWN, "").1.contains(&run));
}

#[test]
fn the_queue_is_bounded_tokens_come_with_their_views_and_a_stopped_run_is_whole() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, endless(&scratch));
    let first = server.send(THINK, OWN, HI).1;
    let news = server.watch(&first, |news| news["trace"]["tokens"][9].is_object());
    assert!(news["trace"]["end"].is_null() && news["trace"]["tokens"][9]["words"][2].is_array());
    let waiting: Vec<_> = (0..5).map(|_| server.send(THINK, OWN, HI)).collect();
    assert_eq!(waiting.iter().map(|reply| reply.0).collect::<Vec<_>>(), [200, 200, 200, 200, 429]);

    for run in waiting[..4].iter().map(|reply| &reply.1).chain([&first]) {
        server.send(&format!("POST /SECRET/runs/{run}/stop"), OWN, "");
    }
    assert_eq!(server.watch(&waiting[3].1, |_| false), "it was stopped before it began");
    let trace = &server.watch(&first, |news| news["busy"] == false)["trace"];
    let tokens = trace["tokens"].as_array().unwrap();
    assert!(trace["end"] == "stopped" && tokens.iter().all(|token| token["words"][2].is_array()));
    assert_eq!(trace["words"][0]["strengths"][2].as_array().unwrap().len(), tokens.len());
}
