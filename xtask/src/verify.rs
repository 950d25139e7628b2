//! The checks that are too slow for CI.

use std::fs;

use crate::shell::{Run, cargo, command, root, scratch};
use crate::tasks::TEST;
use crate::{Result, installs, python};

type Part = (&'static str, fn() -> Result);

const PARTS: [Part; 10] = [
    ("oracles", oracles),
    ("fuzz", || cargo(&format!("{TEST} --test lens -- fuzzed")).env("PROPTEST_CASES", "300000").run()),
    ("without-libtorch", without_libtorch),
    ("faults", || slow("faults")),
    ("slurm", || slow("slurm")),
    ("git-install", installs::from_git),
    ("package-install", installs::from_packages),
    ("dependent", installs::as_dependency),
    ("wheel", installs::from_wheel),
    ("pip-git", installs::with_pip_from_git),
];

/// One part, or all.
pub(crate) fn run(part: Option<&str>) -> Result {
    let chosen: Vec<&Part> = PARTS.iter().filter(|(name, _)| part.is_none_or(|part| part == *name)).collect();
    if chosen.is_empty() {
        return Err(format!("the parts are {}", PARTS.map(|(name, _)| name).join(", ")).into());
    }
    chosen.into_iter().try_for_each(|(name, check)| check().map(|()| println!("Verified: {name}")))
}

/// One at a time, since they interrupt a run at moments reckoned from another.
fn slow(module: &str) -> Result {
    cargo(&format!("{TEST} --test cli -- {module}::slow_ --ignored --test-threads 1")).run()
}

fn without_libtorch() -> Result {
    let plain = ["corpus", "stats", "study", "report", "propose"]
        .map(|name| format!("--package dissensus-{name}"))
        .join(" ");
    cargo(&format!("build --release --locked {plain}")).env("LIBTORCH", "/nowhere").run()?;
    cargo("clippy --release --locked --package dissensus --no-default-features --features doc-only -- -D warnings").run()
}

/// Makes the oracles' values afresh with the Python libraries, and tests against those.
fn oracles() -> Result {
    let (python, fixtures) = (python::with_peers()?, scratch("verify")?);
    fs::create_dir_all(&fixtures)?;
    // Their own requirements would bring other versions of the peers, which their loaders do not need.
    let bare = "circuit-tracer==0.5.0 dictionary-learning==0.1.0 peft==0.22.0";
    command(&python).args("-m pip install --quiet --no-deps".split(' ')).args(bare.split(' ')).run()?;
    for script in [
        "tiny_models.py",
        "tiny_chat.py",
        "jinja_cases.py",
        "tokenizer_files.py",
        "sampling.py",
        "real_models.py",
        "dictionaries.py",
        "lenses.py",
        "lens_files.py",
        "real_lens.py",
        "nla_pairs.py",
        "ioi.py",
        "checkpoints.py",
        "processed_weights.py",
        "encoders.py",
    ] {
        command(&python).arg(root().join("fixtures/oracle").join(script)).arg(&fixtures).run()?;
    }
    cargo("build --release --locked --workspace --examples").run()?;
    let mut test = cargo(&format!(
        "{TEST} --test model --test dict --test lens --test published --test examples -- --include-ignored --nocapture --test-threads 1"
    ));
    test.env("DISSENSUS_PYTHON", python).env("DISSENSUS_FIXTURES", fixtures).run()
}
