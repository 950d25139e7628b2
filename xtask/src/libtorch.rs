//! Finds or installs libtorch, and points the checkout's `.libtorch` link at it.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::{env, fs};

use dissensus_build::check_version;

use crate::shell::{Run, cargo, command, root};
use crate::{Result, python};

/// Takes the first of: `LIBTORCH_USE_PYTORCH`, `LIBTORCH`, the link as it is, the right PyTorch in
/// `python3`, and a wheel of our own.
pub(crate) fn provide() -> Result {
    let link = root().join(".libtorch");
    // Where the user has set nothing, `.cargo/config.toml` sets the variable to the link.
    let named = env::var_os("LIBTORCH").map(PathBuf::from).filter(|folder| !folder.ends_with(".libtorch"));
    let folder = if env::var_os("LIBTORCH_USE_PYTORCH").is_some() {
        torch_of("python3").ok_or("LIBTORCH_USE_PYTORCH is set, but python3 has no torch")?
    } else if let Some(folder) = named {
        folder
    } else if check_version(&link).is_ok() {
        return Ok(());
    } else if let Some(folder) = torch_of("python3").filter(|folder| check_version(folder).is_ok()) {
        folder
    } else {
        torch_of(python::with_torch()?).ok_or("the installed PyTorch wheel cannot be found")?
    };
    check_version(&folder)?;

    let folder = folder.canonicalize()?;
    match fs::read_link(&link) {
        Ok(old) if old == folder => return Ok(()),
        Ok(_) => {
            // Cargo would see the same path, and keep binaries that load the old libraries.
            cargo("clean --release --package torch-sys").run()?;
            fs::remove_file(&link)?;
        }
        Err(_) => {}
    }
    std::os::unix::fs::symlink(&folder, &link)?;
    eprintln!("Using libtorch from {}", folder.display());
    Ok(())
}

fn torch_of(python: impl AsRef<OsStr>) -> Option<PathBuf> {
    let script = "import importlib.util as u; s = u.find_spec('torch'); print(s.origin if s else '')";
    Some(PathBuf::from(command(python).args(["-c", script]).read().ok()?).parent()?.to_owned())
}
