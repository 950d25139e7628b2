//! The real binary, run in a scratch folder with no environment but its cache.
#![allow(clippy::unwrap_used, reason = "test helpers")]

mod browser;
mod capture;
mod causal;
mod dict;
mod hub;
mod judge;
mod lens;
mod refusals;
mod setup;
mod song;
mod study;
mod views;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use dissensus::tch::Tensor;
use serde_json::Value;

const DEMO: &str = include_str!("../../assets/demo/passages.csv");

/// A folder with the bundled table as `t.csv`, and the tiny models and dictionaries as in `fixtures/`.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        for name in ["chat", "dictionaries", "models"] {
            let fixtures = format!("{}/../../fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
            std::os::unix::fs::symlink(fixtures, scratch.path(name)).unwrap();
        }
        scratch.write("t.csv", DEMO);
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        dissensus::store::write_atomically(&self.path(name), content.as_ref()).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dissensus"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env_clear();
        // The second keeps tests that run side by side from spinning on one another's cores.
        command.env("DISSENSUS_CACHE", self.path("cache")).env("OMP_WAIT_POLICY", "passive");
        // The third keeps a mistyped folder from being asked of the Hub.
        command.env("HF_HUB_OFFLINE", "1");
        command
    }

    fn json(&self, arguments: &str) -> Value {
        json_of(self.command(arguments).arg("--json"))
    }

    /// What a command that must fail, without a panic, says.
    fn refusal(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{arguments}: {}\n{said}", output.status);
        said
    }
}

fn json_of(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn from_environment(name: &str) -> PathBuf {
    std::env::var_os(name)
        .unwrap_or_else(|| panic!("{name} is not set; run `cargo xtask test --data DIR`"))
        .into()
}

fn tensor(scratch: &Scratch, file: &str, name: &str) -> Tensor {
    Tensor::read_safetensors(scratch.path(file))
        .unwrap()
        .into_iter()
        .find(|(found, _)| found == name)
        .unwrap()
        .1
}
