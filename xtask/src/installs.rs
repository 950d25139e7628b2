//! Installs as users do, outside the checkout, and runs a study with each result.
//!
//! Our crates are compiled from what is installed. Only their dependencies' builds are kept from one check to the next.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Run, binaries, cargo, command, root, scratch};
use crate::{Result, python, wheel};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MODEL: &str = "fixtures/chat/qwen3";

/// A folder outside the checkout, deleted afterwards.
struct Outside(tempfile::TempDir);

/// `cargo install --git`, from a repository with the checkout's present files.
pub(crate) fn from_git() -> Result {
    let outside = Outside(tempfile::tempdir()?);
    let url = outside.repository()?;
    outside.cargo(&format!("install --locked --root . --git {url} dissensus-cli"))?.run()?;
    outside.demo()
}

/// `cargo install`, from the archives that would be published.
pub(crate) fn from_packages() -> Result {
    let outside = Outside(tempfile::tempdir()?);
    let unpublished =
        "--exclude xtask --exclude dissensus-benches --exclude dissensus-examples --exclude dissensus-python";
    cargo(&format!("package --locked --allow-dirty --no-verify --workspace {unpublished}")).run()?;
    let (archives, mut patches) = (scratch("package")?, String::from("[patch.crates-io]\n"));
    for file in fs::read_dir(archives)? {
        let file = file?;
        if let Some(name) = file.file_name().to_string_lossy().strip_suffix(&format!("-{VERSION}.crate")) {
            outside.command("tar").arg("-xzf").arg(file.path()).run()?;
            patches += &format!("{name} = {{ path = {:?} }}\n", outside.path(&format!("{name}-{VERSION}")));
        }
    }
    // The archives stand in for the registry that does not have them yet.
    fs::write(outside.path("patches.toml"), patches)?;
    fs::copy(root().join("Cargo.lock"), outside.path(&format!("dissensus-cli-{VERSION}/Cargo.lock")))?;
    outside
        .cargo(&format!("install --locked --config patches.toml --root . --path dissensus-cli-{VERSION}"))?
        .run()?;
    outside.demo()
}

/// A new project, set up as `docs/install.md` says, whose program is the example with a dictionary of its own.
pub(crate) fn as_dependency() -> Result {
    let outside = Outside(tempfile::tempdir()?);
    let url = outside.repository()?;
    let manifest = format!(
        "[package]\nname = 'mine'\nedition = '2024'\n\
         [dependencies]\nanyhow = '1'\ndissensus = {{ git = '{url}' }}\ntorch-sys = '0.24'\n\
         [build-dependencies]\ndissensus-build = {{ git = '{url}' }}\n"
    );
    fs::create_dir_all(outside.path("mine/src"))?;
    fs::write(outside.path("mine/Cargo.toml"), manifest)?;
    for (ours, theirs) in [
        ("examples/own_dictionary.rs", "src/main.rs"),
        ("examples/build.rs", "build.rs"),
        ("Cargo.lock", "Cargo.lock"),
    ] {
        fs::copy(root().join(ours), outside.path("mine").join(theirs))?;
    }
    outside.cargo("install --locked --root . --path mine")?.run()?;
    let inputs = ["crates/cli/assets/demo/passages.csv", MODEL].map(|input| root().join(input));
    outside.installed("mine").args(inputs).arg("report").run()?;
    outside.expect("report/features.safetensors")
}

/// `pip install` of the wheel, with nothing on the path, and so with no compiler.
pub(crate) fn from_wheel() -> Result {
    let (outside, wheel) = (Outside(tempfile::tempdir()?), wheel::build()?);
    outside.pip()?.env("PATH", "").env_remove("LIBTORCH").arg(wheel).run()?;
    outside.package()
}

/// `pip install git+…`, which compiles against a torch that it fetches for the build.
pub(crate) fn with_pip_from_git() -> Result {
    let outside = Outside(tempfile::tempdir()?);
    let mut pip = outside.pip()?;
    pip.env_remove("LIBTORCH").env("CARGO_TARGET_DIR", outside.fresh_target()?);
    pip.arg(format!("git+{}", outside.repository()?)).run()?;
    outside.package()
}

impl Outside {
    /// Makes it a new Python environment, and gives the command that installs there.
    fn pip(&self) -> Result<Command> {
        python::create(self.0.path())?;
        let mut pip = self.command(self.path("bin/python"));
        pip.args(["-m", "pip", "install", "--quiet"]);
        Ok(pip)
    }

    /// Runs a study with the package alone, and then its tests.
    fn package(&self) -> Result {
        self.demo()?;
        self.pip()?.args(python::TESTERS).run()?;
        wheel::test(self.installed("python"), self.0.path())
    }

    /// A target folder that has the builds of our dependencies, and none of our own crates'.
    fn fresh_target(&self) -> Result<PathBuf> {
        let target = scratch("installs")?;
        if !target.exists() {
            fs::create_dir_all(&target)?;
            command("cp").arg("-a").arg(binaries()?).arg(&target).run()?;
        }
        // Cargo would take our crates from an earlier install, or from the checkout, for these ones.
        cargo("clean --quiet --release --workspace").arg("--target-dir").arg(&target).run()?;
        Ok(target)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = command(program.as_ref());
        command.current_dir(self.0.path()).env_remove("LD_LIBRARY_PATH");
        command
    }

    fn cargo(&self, arguments: &str) -> Result<Command> {
        let target = self.fresh_target()?;
        let mut cargo = cargo(arguments);
        // `LIBTORCH` is inherited, and is all that a user sets.
        cargo.current_dir(self.0.path()).env_remove("LD_LIBRARY_PATH");
        cargo.arg("--target-dir").arg(target);
        Ok(cargo)
    }

    /// With no environment but a cache.
    fn installed(&self, program: &str) -> Command {
        let mut command = self.command(self.path("bin").join(program));
        command.env_clear().env("DISSENSUS_CACHE", self.path("cache"));
        command
    }

    /// Commits every file that git does not ignore to a new repository, and returns its URL.
    fn repository(&self) -> Result<String> {
        let folder = self.path("source.git");
        let git = |arguments: &str| {
            let mut git = command("git");
            git.arg("--git-dir").arg(&folder).args(["--work-tree", "."]).args(arguments.split(' ')).run()
        };
        self.command("git").args(["init", "--quiet", "--bare"]).arg(&folder).run()?;
        git("add --all")?;
        git(
            "-c user.name=xtask -c user.email=xtask@localhost -c commit.gpgsign=false commit --quiet --no-verify --message=Install",
        )?;
        Ok(format!("file://{}", folder.display()))
    }

    fn demo(&self) -> Result {
        self.installed("dissensus").args(["demo", "--gate-only", "--model"]).arg(root().join(MODEL)).run()?;
        self.expect("dissensus-demo/report.html")
    }

    fn expect(&self, file: &str) -> Result {
        if self.path(file).is_file() {
            Ok(())
        } else {
            Err(format!("the installed program wrote no {file}").into())
        }
    }
}
