//! The Python package: its wheel, and its tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Run, binaries, command, root, scratch};
use crate::{Result, python};

/// Builds the one wheel, and returns its path.
pub(crate) fn build() -> Result<PathBuf> {
    let folder = scratch("wheels")?;
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let mut pip = command(python::with_torch()?);
    pip.args("-m pip wheel --quiet --no-deps . --wheel-dir".split(' ')).arg(&folder).run()?;
    Ok(fs::read_dir(folder)?.next().ok_or("pip built no wheel")??.path())
}

/// A folder for `PYTHONPATH`, with the package around the module that the workspace has built. It saves a build.
pub(crate) fn unpacked() -> Result<PathBuf> {
    let package = scratch("python")?.join("dissensus");
    if package.exists() {
        fs::remove_dir_all(&package)?;
    }
    fs::create_dir_all(&package)?;
    for file in fs::read_dir(root().join("python/dissensus"))? {
        let file = file?;
        if file.file_type()?.is_file() {
            fs::copy(file.path(), package.join(file.file_name()))?;
        }
    }
    fs::copy(binaries()?.join("lib_native.so"), package.join("_native.abi3.so"))?;
    scratch("python")
}

/// Runs the tests with this Python, which must have the package and [`python::TESTERS`].
pub(crate) fn test(mut python: Command, folder: &Path) -> Result {
    python
        .current_dir(folder)
        .args("-m pytest -q -p no:cacheprovider".split(' '))
        .arg(root().join("python/tests"))
        .run()
}
