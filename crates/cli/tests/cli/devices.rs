//! GPUs that cannot be used, and the choice of precision, on any machine.

use std::process::Command;

use serde_json::Value;

use crate::{Scratch, json_of};

/// The driver's answers for one H100, with the signatures of `cuda.h`. It has none of the entry points that the CUDA
/// runtime looks for, and so is to libtorch what a driver that is too old is. Like the real one, it finds no device if they are hidden.
const DRIVER: &str = r#"
#include <stdlib.h>
#include <string.h>
int cuInit(unsigned flags) {
    const char *shown = getenv("CUDA_VISIBLE_DEVICES"), *status = getenv("STATUS");
    return status ? atoi(status) : shown && !*shown ? 100 : 0;
}
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = 0; return cuInit(0) ? 3 : ordinal ? 101 : 0; }
int cuDeviceGetName(char *name, int length, int device) { strncpy(name, "NVIDIA H100", length); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = attribute == 75 ? 9 : 0; return 0; }
"#;
const GENERATE: &str = "generate --model chat/qwen3 --prompt a --max-tokens 1";

#[test]
fn a_gpu_that_cannot_be_used_names_its_driver_and_the_wheel() {
    let scratch = Scratch::new();
    scratch.write("driver.c", DRIVER);
    let built = Command::new("cc")
        .args("-shared -fPIC driver.c -o libcuda.so.1".split(' '))
        .current_dir(scratch.path(""))
        .status();
    assert!(built.unwrap().success());
    let run = |arguments: &str, variables: &[(&str, &str)]| {
        let mut command = scratch.command(arguments);
        let output = command
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env("LD_LIBRARY_PATH", scratch.path(""))
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
    };
    for arguments in [GENERATE, "doctor", "doctor --device cuda", "study t.csv --model chat/qwen3 --dry-run"]
    {
        let (status, said) = run(arguments, &[]);
        let facts = ["NVIDIA H100", "CUDA 12.4", "driver 580", "torch==2.11.0", "/cu126", "--device cpu"];
        assert!(status == Some(1) && facts.iter().all(|fact| said.contains(fact)), "{said}");
    }
    let (status, said) = run(GENERATE, &[("STATUS", "803")]);
    assert!(status == Some(1) && said.contains("fails to start with error 803"), "{said}");

    // Asked for the CPU, hidden, absent, and the toolkit's stub.
    for (flag, variable) in [
        ("--device cpu", None),
        ("", Some(("CUDA_VISIBLE_DEVICES", ""))),
        ("", Some(("STATUS", "100"))),
        ("", Some(("STATUS", "34"))),
    ] {
        let (status, said) = run(&format!("{GENERATE} {flag}"), variable.as_slice());
        assert!(status == Some(0) && said.contains("on cpu"), "{variable:?}: {said}");
    }
}

#[test]
fn auto_takes_either_route_and_the_results_record_which() {
    let scratch = Scratch::new();
    let study = |model: &str, flags: &str, variables: &[(&str, &str)]| {
        let mut command =
            scratch.command(&format!("study t.csv --model {model} --readings asked --json {flags}"));
        json_of(command.env_remove("DISSENSUS_NATIVE_BF16").envs(variables.iter().copied()))
    };
    let dtype = |results: &Value| results["provenance"]["model"]["dtype"].clone();
    let [with, without] =
        ["1", "0"].map(|native| study("chat/qwen3", "--out out", &[("DISSENSUS_NATIVE_BF16", native)]));
    assert_eq!([dtype(&with), dtype(&without)], ["bf16", "f32"]);
    assert_eq!(with["gate"], study("chat/qwen3", "--out out --dtype bf16", &[])["gate"]);
    assert_eq!(without["gate"], study("chat/qwen3", "--out out --dtype f32", &[])["gate"]);
    let effects = |results: &Value| {
        results["gate"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["effect"].as_f64().unwrap())
            .collect::<Vec<_>>()
    };
    let moved =
        effects(&with).into_iter().zip(effects(&without)).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(moved > 0.0 && moved < 0.02, "{moved}");

    // libtorch then has no bf16 instructions to use, whatever the processor has.
    let older = [("ONEDNN_MAX_CPU_ISA", "AVX2"), ("DISSENSUS_CACHE", "older")];
    assert_eq!(dtype(&study("chat/qwen3", "--out out", &older)), "f32");
    assert_eq!(dtype(&study("chat/qwen3", "--out out --dtype bf16", &older)), "bf16");
    let native = [("DISSENSUS_NATIVE_BF16", "1")];
    assert_eq!(study("chat/qwen3", "--dry-run", &native)["runs"][0]["dtype"], "bf16");
}

#[test]
fn every_method_runs_under_bf16() {
    let scratch = Scratch::new();
    let results =
        json_of(scratch.command("study all.toml --out out --json").env("DISSENSUS_NATIVE_BF16", "1"));
    assert_eq!(results["provenance"]["model"]["dtype"], "bf16");
    assert!(results["features"].is_object() && results["lens"].is_object());
}

#[test]
fn a_pair_keeps_to_the_memory_that_is_given() {
    let scratch = Scratch::new();
    let pair = crate::in_checkout("fixtures/nla/one-repository");
    let output =
        scratch.command("nla reconstruct --text key --out r --memory 1kB --pair").arg(pair).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("may take 1.0 kB"));
}
