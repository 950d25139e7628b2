//! `doctor` and `bench`.

use crate::{Scratch, json_of};

#[test]
fn doctor_runs_with_no_environment_at_all_and_checks_every_family() {
    let report = json_of(Scratch::new().command("doctor --device cpu --json").env_clear());
    let has_cuda =
        std::path::Path::new(report["libtorch_folder"].as_str().unwrap()).join("libtorch_cuda.so").exists();
    assert_eq!(report["cuda_linked"], has_cuda);
    for dtype in ["f32", "bf16"] {
        let checks = report["checks"][dtype].as_array().unwrap();
        assert!(checks.len() >= 6 * 12 && checks.iter().all(|check| check["passed"] == true));
    }
}

#[test]
fn bench_needs_no_download_and_counts_shared_prefixes_once() {
    let scratch = Scratch::new();
    let report = scratch
        .json("bench --model HuggingFaceTB/SmolLM2-135M-Instruct --blocks 1 --tokens 288 --features 64 --lens-tokens 20 --device cpu");
    let readings = &report["timings"][1];
    assert_eq!(
        (readings["tokens"].as_u64(), readings["tokens_computed"].as_u64()),
        (Some(288), Some(26 + 2 * 24 + 4 * 22))
    );
    assert!(report["lens"]["fit_seconds_per_block"].as_f64().unwrap() > 0.0);
    assert!(scratch.refusal("bench --model mystery").contains("gemma-3-27b"));

    scratch.write("huge/config.json", r#"{"model_type": "llama", "hidden_size": 1048576, "intermediate_size": 64, "num_hidden_layers": 99}"#);
    assert!(scratch.refusal("bench --model huge --device cpu").contains("this machine has"));
}
