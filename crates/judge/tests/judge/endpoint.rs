//! Each fault of a server.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Barrier;
use std::thread::sleep;
use std::time::{Duration, Instant};

use dissensus_corpus::Corpus;
use dissensus_judge::{Blinding, Endpoint, Error, Panel};

use crate::mock::{Mock, completion, response};
use crate::{Scratch, corpus, rows, truth};

pub(crate) fn one_pair() -> Corpus {
    Corpus::new(corpus(1).passages()[1..3].to_vec()).unwrap()
}

/// Each pair's verdict, or the cause of its failure.
pub(crate) fn judge(
    corpus: &Corpus,
    mock: &Mock,
    settings: &str,
    scratch: &Scratch,
) -> Result<Vec<String>, Error> {
    let endpoint = Endpoint::new(format!("url={},name=n,{settings}", mock.url).parse()?)?;
    let mut panel = Panel::of_pairs(corpus, &Blinding::default())?;
    panel.add_model(endpoint.name(), &endpoint, &scratch.cache(), |_| {})?;
    Ok(rows(&panel.table())[1..]
        .iter()
        .map(|row| row[if row[3] == "failed" { 4 } else { 3 }].clone())
        .collect())
}

const QUICK: &str = "model=m,max_wait=0.01";

fn stalls(_: &TcpStream) -> String {
    sleep(Duration::from_secs(4));
    completion("same", "stop")
}

fn drips(mut stream: &TcpStream) -> String {
    stream.write_all(b"HTTP/1.1 200 X\r\ncontent-length: 99999\r\n\r\n").unwrap();
    while stream.write_all(b" ").is_ok() {
        sleep(Duration::from_millis(50));
    }
    String::new()
}

#[test]
fn each_fault_is_retried_within_bounds_and_then_is_a_failure() {
    type Fault = fn(&TcpStream) -> String;
    let faults: [(Fault, &str); 12] = [
        (stalls, "timed out"),
        (drips, "timed out"),
        (|_| response(429, "retry-after: 86400\r\n", ""), "rate limited"),
        (|_| response(429, "retry-after: Fri, 31 Dec 2100 23:59:59 GMT\r\n", ""), "rate limited"),
        (|_| response(503, "", "same"), "the server failed with status 503"),
        (|_| String::new(), "the connection broke"),
        (|_| completion("same", "stop").replace("}]}", ""), "the connection broke"),
        (
            |_| response(200, "", "{\"choices\": [{\"message\": {\"content\": \"same\""),
            "the response was not a whole chat completion",
        ),
        (|_| completion("same", "length"), "the reply was cut off"),
        (|_| completion("same", "content_filter"), "the model declined"),
        (|_| completion("They are not the same.", "stop"), "the reply was not one of the answers"),
        (|_| completion("", "stop"), "the reply was empty"),
    ];
    for (fault, cause) in faults {
        let settings = format!("{QUICK},attempts=2,timeout={}", if cause == "timed out" { 1 } else { 60 });
        let lasting = Mock::start(move |_, stream| fault(stream));
        assert_eq!(judge(&one_pair(), &lasting, &settings, &Scratch::new()).unwrap(), [cause]);
        assert_eq!(lasting.calls().len(), 2, "{cause}");
        let passing = Mock::start(move |call, stream| match call.number {
            0 => fault(stream),
            _ => completion("different", "stop"),
        });
        assert_eq!(
            judge(&one_pair(), &passing, &settings, &Scratch::new()).unwrap(),
            ["different"],
            "{cause}"
        );
    }
}

#[test]
fn what_would_come_again_is_not_retried() {
    for (reply, cause) in [
        (
            response(400, "", r#"{"error": {"message": "too\nlong"}}"#),
            "the prompt was not taken: status 400, too long",
        ),
        (completion(&format!("same{}", " ".repeat(1 << 21)), "stop"), "the response was over 1048576 bytes"),
    ] {
        let mock = Mock::start(move |_, _| reply.clone());
        assert_eq!(judge(&one_pair(), &mock, QUICK, &Scratch::new()).unwrap(), [cause]);
        assert_eq!(mock.calls().len(), 1);
    }
}

#[test]
fn retry_after_is_honoured() {
    let mock = Mock::start(|call, _| match call.number {
        0 => response(429, "retry-after: 3\r\n", ""),
        _ => completion("same", "stop"),
    });
    let start = Instant::now();
    assert_eq!(judge(&one_pair(), &mock, "model=m", &Scratch::new()).unwrap(), ["same"]);
    assert!(start.elapsed() >= Duration::from_secs(3));
}

#[test]
fn a_reply_that_is_cut_off_gets_more_room_unless_the_limit_is_the_user_s() {
    for (settings, field, limits) in [
        ("model=m", "max_tokens", [512, 1024, 2048]),
        ("model=m,max_tokens=9", "max_tokens", [9; 3]),
        ("model=m,max_completion_tokens=9,temperature=default", "max_completion_tokens", [9; 3]),
    ] {
        let mock = Mock::start(|_, _| completion("", "length"));
        judge(&one_pair(), &mock, settings, &Scratch::new()).unwrap();
        let calls = mock.calls();
        assert_eq!(calls.iter().map(|call| call.body[field].as_u64().unwrap()).collect::<Vec<_>>(), limits);
        assert_eq!(calls[0].body["temperature"].is_null(), settings.contains("default"));
        assert!(
            calls[0].head.starts_with("POST /v1/chat/completions ")
                && !calls[0].head.contains("authorization")
        );
    }
}

#[test]
fn a_refusal_or_a_redirect_stops_at_once() {
    let elsewhere = Mock::start(|_, _| completion("same", "stop"));
    for code in [401, 402, 403, 404, 302, 307] {
        let location = format!("location: {}/chat/completions\r\n", elsewhere.url);
        let mock = Mock::start(move |_, _| response(code, &location, ""));
        let error = judge(&corpus(2), &mock, QUICK, &Scratch::new()).unwrap_err();
        assert!(matches!(error, Error::Refused { status, .. } if status == code), "{error}");
        assert_eq!((mock.calls().len(), elsewhere.calls().len()), (1, 0));
    }
}

#[test]
fn an_outage_is_given_up_on_and_the_next_run_asks_only_for_what_is_missing() {
    let mock = Mock::start(|call, _| match call.number {
        4..19 => response(500, "", ""),
        _ => completion(truth(call.prompt()), "stop"),
    });
    let scratch = Scratch::new();
    let first = judge(&corpus(2), &mock, QUICK, &scratch).unwrap();
    assert_eq!(
        first[8..10],
        ["the server failed with status 500", "not asked, since the server kept failing"]
    );
    assert_eq!(mock.calls().len(), 4 + 5 * 3);
    let second = judge(&corpus(2), &mock, QUICK, &scratch).unwrap();
    assert_eq!(second, ["same", "different", "different", "different", "different", "same"].repeat(2));
    assert_eq!(mock.calls().len(), 19 + 8);
}

#[test]
fn the_cache_tells_apart_address_model_and_sampling_only() {
    let ([here, there], scratch) =
        ([(); 2].map(|()| Mock::start(|_, _| completion("same", "stop"))), Scratch::new());
    for (mock, settings, calls) in [
        (&here, "model=m", 1),
        (&here, "model=m,timeout=9,attempts=5,parallel=2", 1),
        (&here, "model=other", 2),
        (&here, "model=m,temperature=1", 3),
        (&here, "model=m,max_tokens=9", 4),
        (&there, "model=m", 1),
    ] {
        judge(&one_pair(), mock, settings, &scratch).unwrap();
        assert_eq!(mock.calls().len(), calls, "{settings}");
    }
}

#[test]
fn parallel_calls_overlap_and_keep_their_pairs() {
    let together = Barrier::new(3);
    let mock = Mock::start(move |call, _| {
        together.wait();
        completion(truth(call.prompt()), "stop")
    });
    let verdicts =
        judge(&corpus(1), &mock, "model=m,parallel=3,timeout=20,attempts=1", &Scratch::new()).unwrap();
    assert_eq!(verdicts, ["same", "different", "different", "different", "different", "same"]);
}

#[test]
fn bad_settings_are_refused_without_being_repeated() {
    for (settings, said) in [
        ("model=m", "url must be given"),
        ("url=https://example.invalid/v1", "model must be given"),
        ("url=https://me:hunter2@example.invalid/v1,model=m", "no user, password or query"),
        ("url=https://example.invalid/v1?key=hunter2,model=m", "no user, password or query"),
        ("url=https://example.invalid/openai/deployments/hunter2?api-version=1,model=m", "/openai/v1"),
        ("url=http://example.invalid/v1,model=m,key_env=A_KEY", "unencrypted"),
        ("url=https://example.invalid/v1,model=m,key_env=hunter2", "and not the key"),
        ("url=https://example.invalid/v1,model=m,key_env=NO_SUCH_KEY", "NO_SUCH_KEY is not set"),
        ("url=https://example.invalid/v1,model=m,key=hunter2", "part 3"),
        ("url=https://example.invalid/v1,model=m,timeout=-1", "timeout is not a valid number"),
        ("url=https://example.invalid/v1,model=m,attempts=0", "from 1 to 10"),
        ("url=https://example.invalid/v1,model=m,model=n", "twice"),
    ] {
        let message = settings.parse().and_then(Endpoint::new).err().unwrap().to_string();
        assert!(message.contains(said) && !message.contains("hunter2"), "{message}");
    }
}
