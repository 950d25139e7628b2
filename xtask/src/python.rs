//! A lasting Python environment, which holds the PyTorch wheel, the linters and the peers.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use dissensus_build::LIBTORCH_VERSION;

use crate::Result;
use crate::shell::{Run, command};

pub(crate) const LINTERS: &[&str] = &["ruff==0.17.8", "mypy==2.5.0"];
/// What the tests of the Python package need beside it.
pub(crate) const TESTERS: &[&str] =
    &["pytest==9.2.0", "mypy==2.5.0", "pandas==3.1.2", "matplotlib==3.11.2", "safetensors"];
const PEERS: &[&str] = &[
    "transformers==5.23.0",
    "transformer-lens==4.5.0",
    "sae-lens==6.61.5",
    "eai-sparsify==1.3.3",
    "scipy==1.17.1",
    "statsmodels==0.15.0",
    // For the published chat templates that it ships.
    "trl==1.21.0",
    // For `transformers serve`, the real server that judging is tested against.
    "accelerate==1.16.0",
    "fastapi==0.170.7",
    "openai==3.77.0",
    "uvicorn==0.58.0",
];

/// Those that only the benchmarks need, from PyPI and from conda-forge.
const TIMED_PEERS: &[&str] = &["gguf==0.19.0", "nnsight==0.8.1"];
const LLAMA_CPP: &str = "llama.cpp=9222=cpu*";

/// The environment's Python, with the PyTorch wheel that tch needs.
pub(crate) fn with_torch() -> Result<PathBuf> {
    with(&[&format!("torch=={LIBTORCH_VERSION}")])
}

pub(crate) fn with_peers() -> Result<PathBuf> {
    // Torch is named again so that no peer brings another version.
    with(&[&[format!("torch=={LIBTORCH_VERSION}").as_str()], PEERS, TESTERS].concat())
}

pub(crate) fn with_timed_peers() -> Result<PathBuf> {
    with(&[&[format!("torch=={LIBTORCH_VERSION}").as_str()], PEERS, TIMED_PEERS].concat())
}

/// The folder of llama.cpp's programs. It stays empty without micromamba, and that peer is then left out.
pub(crate) fn llama_cpp() -> Result<PathBuf> {
    let folder = environments()?.join(LLAMA_CPP.replace(['=', '*'], "-"));
    if !folder.join("bin/llama-bench").exists() && command("micromamba").arg("--version").read().is_ok() {
        command("micromamba")
            .args(["create", "-qy", "-c", "conda-forge", LLAMA_CPP, "-p"])
            .arg(&folder)
            .run()?;
    }
    Ok(folder.join("bin"))
}

/// In an environment of their own, since lingam needs an older SciPy than the other peers.
pub(crate) fn with_causal_peers() -> Result<PathBuf> {
    install("causal-peers", &["lingam==1.13.0", "python-picard==0.8.3", "safetensors"])
}

/// The environment's Python, with these packages installed.
pub(crate) fn with(packages: &[&str]) -> Result<PathBuf> {
    install(LIBTORCH_VERSION, packages)
}

/// Not inside the stage cache, which users may delete: the binary loads libtorch from here.
fn environments() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).ok_or("there is no home folder")?;
    Ok(cache.join("dissensus-libtorch"))
}

fn install(environment: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = environments()?.join(environment);
    fs::create_dir_all(&folder)?;
    let lock = fs::File::create(folder.join("lock"))?;
    lock.lock()?;

    let python = folder.join("bin/python");
    // Written last, so that an interrupted install is never taken for a finished one.
    let receipt =
        folder.join(format!("installed {:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(packages)));
    if !(receipt.exists() && python.exists()) {
        eprintln!("Installing {} into {}", packages.join(", "), folder.display());
        create(&folder)?;
        command(&python).args(["-m", "pip", "install", "--quiet"]).args(packages).run()?;
        fs::write(receipt, "")?;
    }
    Ok(python)
}

pub(crate) fn create(folder: &Path) -> Result {
    let created = command("python3").args(["-m", "venv"]).arg(folder).run();
    Ok(created.map_err(|error| {
        format!("{error}; Python 3.10 or later is needed, with venv (Debian: python3-venv)")
    })?)
}
