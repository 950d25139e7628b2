use anyhow::{Result, anyhow, bail};
use dissensus::store::{Cache, Stored, readable};
use serde_json::json;

use super::Outcome;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what is stored, largest first; the default
    List,
    /// Read every stored result and every model's weights again, and check them against their checksums
    Verify,
    /// Delete some of it. What is needed again is computed again
    Clear {
        /// Names from the list
        #[arg(required_unless_present = "all")]
        names: Vec<String>,
        /// Everything but held-out, the count of analyses, and the viewer's runs, which cannot be made again
        #[arg(long)]
        all: bool,
    },
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let cache = Cache::standard()?;
    if let Some(Command::Verify) = args.command {
        return verify(&cache);
    }
    let (mut stored, mut key) = (cache.list()?, "stored");
    if let Some(Command::Clear { names, all }) = &args.command {
        if let Some(name) = names.iter().find(|name| stored.iter().all(|kind| kind.name != **name)) {
            bail!(
                "the cache holds nothing called {name:?}, and nothing was deleted; `dissensus cache` lists the names"
            );
        }
        stored.retain(|kind| names.contains(&kind.name) || *all && kind.is_derived());
        stored.iter().try_for_each(Stored::clear)?;
        key = "cleared";
    }
    let size = |bytes| readable(bytes).to_string();
    let mut lines: Vec<String> = stored
        .iter()
        .map(|kind| format!("{:>10} {:>8} files  {}", size(kind.bytes), kind.files, kind.name))
        .collect();
    let total = size(stored.iter().map(|kind| kind.bytes).sum());
    lines.push(format!("{total:>10} {key} in {}", cache.folder().display()));
    Ok(Outcome::new(lines, json!({"folder": cache.folder().to_string_lossy(), key: stored})))
}

fn verify(cache: &Cache) -> Result<Outcome> {
    let found = cache.verify()?;
    let mut lines = vec![format!("Read {} files", found.files)];
    lines.extend(found.deleted.iter().map(|file| format!("Deleted {}, which was damaged", file.display())));
    lines.extend(found.damaged.iter().map(|file| format!("{} is damaged", file.display())));
    let mut outcome = Outcome::new(lines, json!(found));
    if !found.damaged.is_empty() {
        outcome.failure =
            Some(anyhow!("some large files have changed on the disk; download or copy those again"));
    }
    Ok(outcome)
}
