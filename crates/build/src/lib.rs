//! Links a package's binaries, tests and examples to libtorch, so that they start with no
//! environment variables and find CUDA whenever libtorch has it.
//!
//! Cargo does not pass link arguments on from a dependency, so each package needs its own
//! `build.rs`, and `torch-sys` among its direct dependencies:
//!
//! ```no_run
//! fn main() -> Result<(), dissensus_build::Error> {
//!     dissensus_build::link()
//! }
//! ```
#![allow(clippy::print_stdout, reason = "a build script talks to Cargo on standard output")]

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

/// The one libtorch version that the pinned `tch` compiles against.
pub const LIBTORCH_VERSION: &str = "2.11.0";

/// Why libtorch cannot be linked.
pub enum Error {
    /// `torch-sys` did not say where libtorch is, which it tells only its direct dependents.
    NoTorchSys,
    /// The folder holds no libtorch.
    NotLibtorch {
        /// The folder that was looked at.
        root: PathBuf,
    },
    /// The folder holds a libtorch other than [`LIBTORCH_VERSION`].
    WrongVersion {
        /// The folder that was looked at.
        root: PathBuf,
        /// The version in its headers.
        found: String,
    },
}

/// Checks libtorch's version and emits the link arguments. Call it from `build.rs`. The package
/// can read the libraries' folder with `option_env!("DISSENSUS_LIBTORCH_LIB")`.
///
/// It does nothing on docs.rs, or when the calling package has a `doc-only` feature switched on.
pub fn link() -> Result<(), Error> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("DOCS_RS").is_some() || env::var_os("CARGO_FEATURE_DOC_ONLY").is_some() {
        return Ok(());
    }
    let given = PathBuf::from(env::var_os("DEP_TCH_LIBTORCH_LIB").ok_or(Error::NoTorchSys)?);
    // Resolved, so that the binary outlives a link inside the checkout.
    let libraries = given.canonicalize().map_err(|_| Error::NotLibtorch { root: given })?;
    let root = env::var_os("LIBTORCH_INCLUDE").map_or_else(|| libraries.join(".."), PathBuf::from);
    check_version(&root)?;

    println!("cargo::rustc-env=DISSENSUS_LIBTORCH_LIB={}", libraries.display());
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.display());
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // No symbol refers to libtorch.so, which is what loads CUDA, so the linker would drop it.
        println!("cargo::rustc-link-arg=-Wl,--push-state,--no-as-needed,-ltorch,--pop-state");
    }
    Ok(())
}

/// Checks that `root`, the folder with libtorch's `include` and `lib`, holds [`LIBTORCH_VERSION`].
///
/// ```
/// use dissensus_build::{Error, check_version};
///
/// assert!(matches!(check_version("no/such/folder".as_ref()), Err(Error::NotLibtorch { .. })));
/// ```
pub fn check_version(root: &Path) -> Result<(), Error> {
    // The wheel has no `build-version` file, which is all that torch-sys looks at.
    let found = ["include/torch/headeronly/version.h", "include/torch/csrc/api/include/torch/version.h"]
        .iter()
        .find_map(|header| version_in(&fs::read_to_string(root.join(header)).ok()?))
        .ok_or_else(|| Error::NotLibtorch { root: root.to_owned() })?;
    if found == LIBTORCH_VERSION { Ok(()) } else { Err(Error::WrongVersion { root: root.to_owned(), found }) }
}

fn version_in(header: &str) -> Option<String> {
    let part = |name: &str| {
        let prefix = format!("#define TORCH_VERSION_{name} ");
        header.lines().find_map(|line| Some(line.strip_prefix(&prefix)?.trim()))
    };
    Some(format!("{}.{}.{}", part("MAJOR")?, part("MINOR")?, part("PATCH")?))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoTorchSys => {
                return write!(f, "add `torch-sys = \"0.24\"` to this package's [dependencies]");
            }
            Self::NotLibtorch { root } => write!(f, "{} holds no libtorch", root.display())?,
            Self::WrongVersion { root, found } => write!(f, "{} holds libtorch {found}", root.display())?,
        }
        write!(f, "; run `pip install torch=={LIBTORCH_VERSION}` and set LIBTORCH to its `torch` folder")
    }
}

// A build script's `main` shows its error with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_version_from_a_header() {
        let header =
            "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 9\n#define TORCH_VERSION_PATCH 1\n";
        assert_eq!(version_in(header).as_deref(), Some("2.9.1"));
        assert_eq!(version_in("#include <torch/headeronly/version.h>"), None);
    }

    #[test]
    fn a_folder_without_libtorch_is_refused_with_the_remedy() {
        let message = check_version(Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap_err().to_string();
        assert!(message.contains("pip install torch==2.11.0"), "{message}");
    }
}
