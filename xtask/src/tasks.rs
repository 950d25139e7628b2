//! The tasks. Each builds the whole workspace in the release profile, so that all share one build.

use std::env;
use std::path::{Path, PathBuf};

use crate::shell::{Run, binaries, cargo, command, scratch};
use crate::{Result, layering, python, wheel};

pub(crate) const TEST: &str = "test --release --locked --workspace";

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
        test.args(["--", "--include-ignored", "--skip", "::slow_"]);
    }
    test.run()?;
    data.map_or(Ok(()), |_| test_module())
}

fn test_module() -> Result {
    // With a test named, it keeps the tests' features, and so builds nothing but the module.
    cargo("build --release --locked --workspace --lib --test kernels").run()?;
    let (mut python, package) = (command(python::with_peers()?), wheel::unpacked()?);
    python.env("PYTHONPATH", &package);
    wheel::test(python, &package)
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
        if part.starts_with("causal") { python::with_causal_peers()? } else { python::with_timed_peers()? };
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).chain([python::llama_cpp()?]))?;
    command(build()?.with_file_name("side-by-side"))
        .env("PATH", path)
        .env("PYTHONPATH", wheel::unpacked()?)
        .arg(python)
        .arg(scratch("bench")?)
        .arg(part)
        .args(data)
        .run()
}

pub(crate) fn simulations(data: Option<&Path>) -> Result {
    let mut test = cargo(&format!(
        "{TEST} --lib --test stats --test study --test cli -- simulation counts_words --nocapture --test-threads 1"
    ));
    test.envs(data.map(|data| ("DISSENSUS_DATA", data))).args(data.map(|_| "--include-ignored")).run()
}
