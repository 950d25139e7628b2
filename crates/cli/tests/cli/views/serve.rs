//! The server on loopback: its guards, and its page in a browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{ChildStderr, Stdio};

use serde_json::json;

use crate::chromium::Tab;
use crate::{HOSTILE, Running, Scratch};

struct Server {
    _process: Running,
    log: BufReader<ChildStderr>,
    address: String,
}

impl Server {
    fn start(scratch: &Scratch, flags: &str) -> Self {
        let mut process =
            scratch.command(&format!("serve --port 0 {flags}")).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap());
        let mut server = Self { _process: Running(process), log, address: String::new() };
        server.address = server.logged("Open http://");
        server
    }

    /// The rest of the next line that starts so.
    fn logged(&mut self, start: &str) -> String {
        (&mut self.log).lines().find_map(|line| line.unwrap().strip_prefix(start).map(String::from)).unwrap()
    }

    /// The status, and the connection with the rest of the reply.
    fn post(&self, headers: &str, body: &str) -> (u16, BufReader<TcpStream>) {
        let mut connection = TcpStream::connect(&self.address).unwrap();
        let fixed = format!("Connection: close\r\nContent-Length: {}", body.len());
        write!(
            connection,
            "POST /think HTTP/1.1\r\n{}\r\n{fixed}\r\n\r\n{body}",
            headers.replace("OWN", &self.address)
        )
        .unwrap();
        let (mut reply, mut status) = (BufReader::new(connection), String::new());
        reply.read_line(&mut status).unwrap();
        (status[9..12].parse().unwrap(), reply)
    }
}

const OWN: &str = "Host: OWN\r\nContent-Type: application/json";
const HI: &str = r#"{"prompt": "Hi"}"#;

#[test]
fn only_its_own_page_is_served_and_only_prompts_within_the_limit() {
    let scratch = Scratch::new();
    let server = Server::start(&scratch, "--model chat/qwen3 --max-tokens 3");
    assert!(server.address.starts_with("127.0.0.1:"));
    let with_origin = |origin: &str| format!("{OWN}\r\nOrigin: {origin}");
    let prompt = |bytes| json!({"prompt": "x".repeat(bytes)}).to_string();
    for (headers, body, status, said) in [
        (OWN.to_owned(), HI, 200, "\"ended\""),
        (with_origin("http://OWN"), HI, 200, "\"ended\""),
        (with_origin("http://other.example"), HI, 403, "Origin"),
        (with_origin("http://127.0.0.1:1"), HI, 403, "Origin"),
        (with_origin("null"), HI, 403, "Origin"),
        (OWN.replace("OWN", "localhost.other.example"), HI, 403, "Host"),
        (OWN.replace("application/json", "text/plain"), HI, 415, "Content-Type"),
        (OWN.to_owned(), &prompt(16_385), 413, "the limit is 16384"),
        (OWN.to_owned(), &prompt(2_000), 200, "this model takes 1 to 1024"),
        (OWN.to_owned(), &prompt(0), 400, "empty"),
    ] {
        let ((found, mut reply), mut text) = (server.post(&headers, body), String::new());
        reply.read_to_string(&mut text).unwrap();
        assert!(found == status && text.contains(said), "{headers}: {found} {text}");
    }
}

#[test]
fn the_queue_is_bounded_and_work_stops_when_its_client_leaves() {
    let scratch = Scratch::new();
    // With no token to stop at, each reply would run to 8,000 tokens.
    for file in ["model.safetensors", "tokenizer.json"] {
        scratch.write(&format!("long/{file}"), std::fs::read(scratch.path("chat/qwen3").join(file)).unwrap());
    }
    scratch.write(
        "long/config.json",
        scratch.read("chat/qwen3/config.json").replace("1024", "8192, \"eos_token_id\": []"),
    );
    let mut server = Server::start(&scratch, "--model long --max-tokens 8000");
    let (_, mut running) = server.post(OWN, HI);
    assert!((&mut running).lines().any(|line| line.unwrap().contains("\"token\"")));
    let waiting: Vec<_> = (0..5).map(|_| server.post(OWN, HI)).collect();
    assert_eq!(waiting.iter().map(|reply| reply.0).collect::<Vec<_>>(), [200, 200, 200, 200, 429]);
    drop((waiting, running));
    server.logged("A client left");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn a_generation_is_explored_live_and_from_its_saved_page() {
    let (scratch, _) = super::with_pair();
    let server = Server::start(&scratch, "--model chat/qwen3 --pair pair --max-tokens 20");
    let mut tab = Tab::open(&scratch, &format!("http://{}/", server.address));
    tab.type_into("#prompt", &format!("3a {HOSTILE}"));
    tab.click("#run");
    tab.wait("!document.querySelector('#save').hidden");
    assert!(tab.text("#transcript").contains(HOSTILE));

    tab.click("#transcript span:nth-child(6)");
    tab.press("ArrowRight");
    tab.press("ArrowRight");
    tab.wait("document.querySelector('.description')");
    let check = |tab: &mut Tab| {
        assert_eq!(tab.text("#so-far"), "<|im_start|>user\n3a");
        assert!(tab.text("#place").starts_with("The output of block 1 at position 7, after consuming a"));
        assert!(tab.text(".description").ends_with(" Rosa<i>") && tab.text(".description mark") == "Rosa");
        assert!(tab.text(".score").contains("Cosine") && tab.text(".score").contains("other position"));
        assert!(
            tab.text("#verbalizer").contains("not a transcript")
                && tab.text("#features").contains("No dictionary")
        );
        assert_eq!(
            tab.value(
                "[document.querySelectorAll('img, i').length, document.querySelectorAll('#lens td').length]"
            ),
            json!([0, 12])
        );
        assert_eq!(tab.value("document.documentElement.scrollWidth <= innerWidth"), true);
    };
    check(&mut tab);

    let saved = tab.value("document.querySelector('#save').href");
    tab.go(saved.as_str().unwrap());
    drop(server);
    tab.press("Home");
    (0..7).for_each(|_| tab.press("ArrowRight"));
    check(&mut tab);
    assert_eq!(
        tab.value("[document.forms.length, performance.getEntriesByType('resource').length]"),
        json!([0, 0])
    );
}
