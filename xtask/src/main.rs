//! `cargo xtask`: gets libtorch, then builds, tests and measures. It needs no libtorch itself.
#![allow(clippy::print_stdout, clippy::print_stderr, reason = "a command")]

mod installs;
mod layering;
mod libtorch;
mod python;
mod shell;
mod studies;
mod tasks;
mod verify;
mod wheel;

use std::path::PathBuf;
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask TASK [--data DIR]

  demo                   run the bundled study, and print the report's path
  test                   run the tests; with --data, also those that need real data, real models,
                         Chromium and the Python libraries
  build                  leave target/release/dissensus
  wheel                  leave the Python package's wheel in target/wheels
  setup                  only get libtorch, so that plain cargo works
  lint                   rustfmt, clippy, rustdoc, ruff, mypy and the crates' layering
  bench [PART]           time dissensus beside its Python peers; PART is comparison, readings, precision,
                         lengths, module, generation, study, commands, dictionaries, lens, blocks, scale or matching; or
                         one of the long ones, which run only by name: matching-wide, streaming, growth, forecast and gpu
  reproduce argkp        the ArgKP study of docs/results.md
  reproduce song [small] the Song study on SmolLM3-3B, in under an hour on 2 cores with bf16
  reproduce song full    the same on Gemma-3-27B and Qwen3-14B, after printing what it needs
  reproduce federalist   from the essays to a report of where Publius and Brutus part
  reproduce propose [song|argkp|growth]
                         the tables of docs/propose.md; growth needs --data
  reproduce lens         how a lens improves with its prompts, for docs/lens.md; needs --data
  reproduce consistency [published|synthetic|real]
                         the tables of docs/consistency.md; real needs --data
  reproduce causal [small|scaling|largest|real]
                         the tables of docs/causal.md; real needs --data
  reproduce two-views    the pages of docs/two-views.md: SmolLM3-3B as it thinks, and the toy that it trains
  reproduce simulations  the error rates of docs/method.md
  verify [PART]          the checks that are too slow for CI; PART is oracles, fuzz, without-libtorch,
                         faults, slurm, git-install, package-install, dependent, wheel or pip-git

--data DIR names a folder that stands in for the pinned downloads.";

fn main() -> ExitCode {
    match run(std::env::args().skip(1).collect()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(mut arguments: Vec<String>) -> Result {
    let mut data = None;
    if let Some(at) = arguments.iter().position(|argument| argument == "--data") {
        let folder = arguments.get(at + 1).ok_or("--data needs a folder")?;
        data =
            Some(PathBuf::from(folder).canonicalize().map_err(|error| format!("--data {folder}: {error}"))?);
        arguments.drain(at..=at + 1);
    }
    let data = data.as_deref();
    let task: &dyn Fn() -> Result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["setup"] => &|| Ok(()),
        ["build"] => &|| tasks::build().map(|binary| println!("{}", binary.display())),
        ["wheel"] => &|| wheel::build().map(|wheel| println!("{}", wheel.display())),
        ["demo"] => &|| studies::run("crates/cli/assets/demo/study.toml", "demo", None, &[]),
        ["test"] => &|| tasks::test(data),
        ["lint"] => &tasks::lint,
        ["bench"] => &|| tasks::bench("all", data),
        ["bench", _] => &|| tasks::bench(&arguments[1], data),
        ["reproduce", "argkp"] => &|| studies::argkp(data),
        ["reproduce", "song"]
        | ["reproduce", "song", "small"]
        | ["reproduce", "song", "--profile", "small"] => {
            &|| studies::run("fixtures/song/small.toml", "song-small", data, &[])
        }
        ["reproduce", "song", "full"] | ["reproduce", "song", "--profile", "full"] => {
            &|| studies::song_full(data)
        }
        ["reproduce", "federalist"] => &|| studies::federalist(data),
        ["reproduce", "propose"] => &|| tasks::bench("propose", data),
        ["reproduce", "lens"] => &|| tasks::bench("lens-curve", data),
        ["reproduce", "consistency"] => &|| tasks::bench("consistency", data),
        ["reproduce", "causal"] => &|| studies::relations(data).and_then(|()| tasks::bench("causal", data)),
        ["reproduce", "causal", "real"] => &|| studies::relations(data),
        ["reproduce", name @ ("consistency" | "causal" | "propose"), part] => {
            &move || tasks::bench(&format!("{name}-{part}"), data)
        }
        ["reproduce", "two-views"] => &studies::two_views,
        ["reproduce", "simulations"] => &|| tasks::simulations(data),
        ["verify"] => &|| verify::run(None),
        ["verify", _] => &|| verify::run(Some(&arguments[1])),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            return Ok(());
        }
        _ => return Err(format!("unknown task {:?}\n\n{USAGE}", arguments.join(" ")).into()),
    };
    libtorch::provide()?;
    task()
}
