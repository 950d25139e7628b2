//! The command against a Hub on loopback.

#[path = "../../../store/tests/network/mock.rs"]
mod mock;

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;

use self::mock::Fault;
pub(crate) use self::mock::{Hub, TOKEN};
use crate::{Running, Scratch, in_checkout, json_of, sha256};

const WEIGHTS: &str = "chat/qwen3/model.safetensors";
const STUDY: &str = "study ../t.csv --model chat/qwen3 --readings plain,forced --json --out out";

impl Hub {
    /// A command that downloads from this Hub, into the scratch folder's `hf`.
    pub(crate) fn command(&self, scratch: &Scratch, arguments: &str) -> Command {
        let mut command = scratch.command(arguments);
        command
            .env_remove("HF_HUB_OFFLINE")
            .env("HF_ENDPOINT", &self.address)
            .env("HF_HOME", scratch.path("hf"));
        command
    }

    /// The same from the folder `work`, where a model's name is no folder.
    fn command_elsewhere(&self, scratch: &Scratch, arguments: &str) -> Command {
        scratch.write("work/.keep", "");
        let mut command = self.command(scratch, arguments);
        command.current_dir(scratch.path("work"));
        command
    }
}

fn gate_from_the_folder(scratch: &Scratch) -> Value {
    json_of(scratch.command(&STUDY.replace("../", "")).env("DISSENSUS_CACHE", scratch.path("other")))["gate"]
        .take()
}

fn complaint(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn one_command_gets_a_model_through_redirects_a_rate_limit_a_cut_and_a_stall() {
    let scratch = Scratch::new();
    let (hub, size) =
        (Hub::serve(scratch.path("")), scratch.path(WEIGHTS).metadata().unwrap().len() as usize);
    let forecast =
        json_of(&mut hub.command_elsewhere(&scratch, "demo --model chat/qwen3 --gate-only --dry-run --json"));
    assert!(forecast["download"] == size && hub.starts().is_empty(), "{forecast}");

    fs::remove_dir_all(scratch.path("hf")).unwrap();
    hub.limit_after(5, 2);
    hub.inject([Fault::Cut, Fault::Stall]);
    let output = hub.command_elsewhere(&scratch, STUDY).env("HF_HUB_DOWNLOAD_TIMEOUT", "3").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("asks for a wait of 2 s"), "{said}");
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["gate"],
        gate_from_the_folder(&scratch)
    );
    assert_eq!((hub.starts(), hub.refused()), (vec![0, size / 2, size / 2 + (size - size / 2) / 2], 1));
}

#[test]
fn a_download_that_was_killed_resumes_and_one_that_was_damaged_later_is_refused() {
    let scratch = Scratch::new();
    let (hub, weights) = (Hub::serve(scratch.path("")), fs::read(scratch.path(WEIGHTS)).unwrap());
    hub.inject([Fault::Stall]);
    let mut stalled = hub.command_elsewhere(&scratch, STUDY);
    let mut stalled =
        Running(stalled.env("HF_HUB_DOWNLOAD_TIMEOUT", "600").stderr(Stdio::null()).spawn().unwrap());
    let blobs = scratch.path("hf/hub/models--chat--qwen3/blobs");
    let has_half =
        |entry: fs::DirEntry| entry.metadata().is_ok_and(|found| found.len() == weights.len() as u64 / 2);
    while !fs::read_dir(&blobs).into_iter().flatten().flatten().any(has_half) {
        assert!(stalled.0.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    drop(stalled);
    let expected = gate_from_the_folder(&scratch);
    assert_eq!(json_of(&mut hub.command_elsewhere(&scratch, STUDY))["gate"], expected);
    assert_eq!(hub.starts(), [0, weights.len() / 2]);

    let blob = blobs.join(sha256(&weights));
    fs::write(&blob, [&weights[..weights.len() - 2], &[0, 0]].concat()).unwrap();
    // The second records no fingerprint, and so has no other cause to hash the weights.
    for arguments in [STUDY, "generate --model chat/qwen3 --prompt a --max-tokens 1"] {
        assert!(complaint(&mut hub.command_elsewhere(&scratch, arguments)).contains(&sha256(&weights)));
    }
    fs::remove_file(blob).unwrap();
    assert_eq!(json_of(&mut hub.command_elsewhere(&scratch, STUDY))["gate"], expected);
}

#[test]
fn the_token_and_the_cache_come_from_the_variables_that_python_reads() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("hub/google")).unwrap();
    std::os::unix::fs::symlink(in_checkout("fixtures/chat/gemma3"), scratch.path("hub/google/tiny")).unwrap();
    let hub = Hub::serve(scratch.path("hub"));
    let generate = || {
        let mut command =
            hub.command(&scratch, "generate --model google/tiny --prompt a --max-tokens 1 --json");
        command.env_remove("HF_HOME").env("HOME", scratch.path("nobody"));
        command
    };
    assert!(complaint(&mut generate()).contains("google/tiny is gated"));
    for file in ["a/token", "b/huggingface/token", "c/.cache/huggingface/token", "key"] {
        scratch.write(file, format!("{TOKEN}\n"));
    }
    assert!(
        complaint(generate().env("HF_HOME", "a").env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"))
            .contains("is gated")
    );
    for (variables, cache) in [
        (&[("HF_HOME", "a")][..], "a/hub"),
        (&[("XDG_CACHE_HOME", "b")], "b/huggingface/hub"),
        (&[("HOME", "c")], "c/.cache/huggingface/hub"),
        (&[("HF_TOKEN", TOKEN), ("HF_HOME", "a"), ("HF_HUB_CACHE", "d")], "d"),
        (&[("HF_TOKEN_PATH", "key"), ("HF_HOME", "e")], "e/hub"),
    ] {
        json_of(generate().envs(variables.iter().copied()));
        assert!(scratch.path(cache).join("models--google--tiny/refs/main").is_file(), "{variables:?}");
    }
}

#[test]
fn a_read_only_cache_serves_even_after_the_branch_has_moved() {
    let scratch = Scratch::new();
    let hub = Hub::serve(scratch.path(""));
    let generate =
        |model: &str| format!("generate --model {model} --prompt a --max-tokens 3 --greedy --json");
    let expected = json_of(&mut hub.command_elsewhere(&scratch, &generate("chat/qwen3")));
    // As a cache from another tool has no such records.
    for folder in [".locks", "models--chat--qwen3/.no_exist"] {
        fs::remove_dir_all(scratch.path("hf/hub").join(folder)).unwrap();
    }
    let chmod = |mode| {
        assert!(Command::new("chmod").args(["-R", mode]).arg(scratch.path("hf")).status().unwrap().success())
    };
    chmod("a-w");
    let read_only = |model| {
        let mut command = hub.command_elsewhere(&scratch, &generate(model));
        // Root may write anywhere, until it gives up that power.
        if fs::create_dir(scratch.path("hf/probe"))
            .and_then(|()| fs::remove_dir(scratch.path("hf/probe")))
            .is_ok()
        {
            let mut humbled = Command::new("setpriv");
            humbled
                .args(["--bounding-set=-all", "--inh-caps=-all"])
                .arg(command.get_program())
                .args(command.get_args());
            humbled.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
            humbled.current_dir(scratch.path("work"));
            command = humbled;
        }
        command
    };
    assert_eq!(json_of(&mut read_only("chat/qwen3")), expected);
    hub.push(scratch.path(""));
    assert_eq!(json_of(&mut read_only("chat/qwen3")), expected);
    let said = complaint(&mut read_only("chat/gemma3"));
    assert!(said.contains("is read-only") && said.contains("HF_HUB_CACHE"), "{said}");
    chmod("u+w");
}

#[test]
fn in_an_outage_what_was_downloaded_serves_and_the_memory_is_still_checked() {
    let scratch = Scratch::new();
    scratch.json("dict train --model chat/qwen3 --layers 1 --text t.csv --features 32 --k 4 --batch 256 --epochs 1 --out lab/set");
    scratch.write(
        "s.toml",
        "model = 'chat/qwen3'\nreadings = ['plain']\ncorpus.files = ['t.csv']\n\
        dictionary = { source = 'hf://lab/set', layers = [1], references = ['t.csv'] }",
    );
    let hub = Hub::serve(scratch.path(""));
    let study = |flags: &str| hub.command(&scratch, &format!("study s.toml --out out {flags}"));
    let expected = json_of(&mut study("--json"));
    hub.set_down(true);
    assert_eq!(json_of(&mut study("--json")), expected);
    assert!(complaint(&mut study("--memory 1kB")).contains("too little memory"));
    scratch.write("s.toml", scratch.read("s.toml").replace("[1]", "[2]"));
    let said = complaint(&mut study(""));
    assert!(said.contains("503"), "{said}");
}
