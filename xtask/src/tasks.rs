//! The tasks. Each builds the whole workspace in the release profile, so that all share one build.

use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{Run, binaries, cargo, command, root, scratch};
use crate::{Result, layering, python};

const TEST: &str = "test --release --locked --workspace";

pub(crate) fn build() -> Result<PathBuf> {
    cargo("build --release --locked --workspace").run()?;
    Ok(binaries()?.join("dissensus"))
}

pub(crate) fn test(data: Option<&Path>) -> Result {
    let mut test = cargo(TEST);
    // Tests run side by side, and libtorch's idle threads would spin on the cores that others need.
    test.env("OMP_WAIT_POLICY", "passive").arg("--no-fail-fast");
    if let Some(data) = data {
        test.env("DISSENSUS_DATA", data).env("DISSENSUS_PYTHON", python::with_peers()?);
        test.args(["--", "--include-ignored"]);
    }
    test.run()
}

pub(crate) fn lint() -> Result {
    cargo("fmt --all --check").run()?;
    layering::check()?;
    let python = python::with(python::LINTERS)?;
    for tool in ["ruff check", "ruff format --check", "mypy"] {
        command(&python).arg("-m").args(tool.split(' ')).run()?;
    }
    cargo("clippy --release --locked --workspace --all-targets -- -D warnings").run()?;
    cargo("doc --release --locked --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings").run()
}

pub(crate) fn bench(part: &str, data: Option<&Path>) -> Result {
    let python =
        if part.starts_with("causal") { python::with_causal_peers()? } else { python::with_peers()? };
    command(build()?.with_file_name("side-by-side"))
        .arg(python)
        .arg(scratch("bench")?)
        .arg(part)
        .args(data)
        .run()
}

pub(crate) fn simulations(data: Option<&Path>) -> Result {
    let mut test = cargo(&format!(
        "{TEST} --test stats --test study -- simulation counts_words --nocapture --test-threads 1"
    ));
    test.envs(data.map(|data| ("DISSENSUS_DATA", data))).args(data.map(|_| "--include-ignored")).run()
}

/// Makes the oracle's values afresh with the Python libraries and tests against those, fuzzes at length, then
/// checks the builds without the network and without libtorch.
pub(crate) fn verify() -> Result {
    let (python, fixtures) = (python::with_peers()?, scratch("verify")?);
    fs::create_dir_all(&fixtures)?;
    // Its own requirements would bring an older Transformers, which its loaders do not need.
    command(&python).args("-m pip install --quiet --no-deps circuit-tracer==0.5.0".split(' ')).run()?;
    for script in [
        "tiny_models.py",
        "tiny_chat.py",
        "real_models.py",
        "dictionaries.py",
        "lenses.py",
        "lens_files.py",
        "real_lens.py",
        "nla_pairs.py",
    ] {
        command(&python).arg(root().join("fixtures/oracle").join(script)).arg(&fixtures).run()?;
    }
    let mut test = cargo(&format!(
        "{TEST} --test model --test dict --test lens --test published -- --include-ignored --nocapture --test-threads 1"
    ));
    test.env("DISSENSUS_PYTHON", python).env("DISSENSUS_FIXTURES", fixtures).run()?;
    cargo(&format!("{TEST} --test lens -- fuzzed")).env("PROPTEST_CASES", "300000").run()?;
    cargo("clippy --release --locked --package dissensus --no-default-features --features doc-only -- -D warnings").run()
}
