//! A chat server on loopback that does as it is told. The command's tests use it too.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

pub(crate) struct Mock {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

#[derive(Clone)]
pub(crate) struct Call {
    /// From 0.
    pub number: usize,
    pub head: String,
    pub body: Value,
}

impl Call {
    pub(crate) fn prompt(&self) -> &str {
        self.body["messages"][0]["content"].as_str().unwrap()
    }
}

impl Mock {
    /// `respond` gives the raw response. It may also write to the connection, or stall.
    pub(crate) fn start(respond: impl Fn(&Call, &TcpStream) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock =
            Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), calls: Arc::default() };
        let (calls, respond) = (mock.calls.clone(), Arc::new(respond));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (calls, respond) = (calls.clone(), respond.clone());
                thread::spawn(move || {
                    let (head, body) = read(&stream);
                    let mut calls = calls.lock().unwrap();
                    let call = Call { number: calls.len(), head, body };
                    calls.push(call.clone());
                    drop(calls);
                    let response = respond(&call, &stream);
                    stream.write_all(response.as_bytes()).ok();
                });
            }
        });
        mock
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

fn read(stream: &TcpStream) -> (String, Value) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    (head.join("\n"), serde_json::from_slice(&body).unwrap_or_default())
}

/// Each of `headers` ends in CRLF.
pub(crate) fn response(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub(crate) fn completion(text: &str, finish_reason: &str) -> String {
    let choice =
        json!({ "message": { "role": "assistant", "content": text }, "finish_reason": finish_reason });
    response(200, "", &json!({ "choices": [choice] }).to_string())
}
