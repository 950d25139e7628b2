//! The `dissensus` command: arguments in, progress on standard error, results on standard output.

/// A line on standard error. Unlike `eprintln!`, it lets the work go on when no one is reading.
macro_rules! note {
    ($($line:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stderr(), $($line)*).ok();
    }};
}

mod commands;
mod inputs;
mod options;
mod progress;
mod sampling;
mod self_check;
mod tables;
mod throughput;
mod views;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{CommandFactory, Parser, Subcommand};
use dissensus::ErrorKind;

use crate::commands::{
    Outcome, bench, cache, capture, causal, check, dict, doctor, gate, generate, init, judge, lens, nla,
    propose, restyle, score, serve, study, think,
};

/// Measures whether a language model holds what authors argued apart from how they wrote.
#[derive(Parser)]
#[command(name = "dissensus", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object on standard output
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Propose questions, passages and sides from a folder of works, for you to review
    Propose(propose::Args),
    /// Run a stance study and write its report
    Study(study::Args),
    /// Place new passages on a study's axis
    Score(score::Args),
    /// Run the bundled study
    Demo(study::demo::Args),
    /// Write a commented study.toml and a sample table to edit
    Init(init::Args),
    /// Work with a table of passages, without a model
    #[command(subcommand)]
    Corpus(CorpusCommand),
    /// Save a model's activations on your prompts
    Capture(capture::Args),
    /// Run the comparison and the axis on states from anywhere
    Gate(gate::Args),
    /// Use or train transcoders and sparse autoencoders
    #[command(subcommand)]
    Dict(dict::Command),
    /// Fit or read a Jacobian lens
    #[command(subcommand)]
    Lens(lens::Command),
    /// Learn relations among features, and test them by intervening
    #[command(subcommand)]
    Causal(causal::Command),
    /// Continue prompts, greedily or by seeded sampling
    Generate(generate::Args),
    /// Use or train natural language autoencoders
    #[command(subcommand)]
    Nla(nla::Command),
    /// Run a prompt, and save its words beside the views of its activations
    Think(think::Args),
    /// The same, live in a browser
    Serve(serve::Args),
    /// Label passages or pairs blind, or sort or name features, by models or through a sheet
    Judge(judge::Args),
    /// Translate passages into another style or language
    Restyle(restyle::Args),
    /// Show the set-up, and check a device against the CPU
    Doctor(doctor::Args),
    /// Time random weights at a published model's true shape
    Bench(bench::Args),
    /// List or clear what is stored
    Cache(cache::Args),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum CorpusCommand {
    /// Count the pairs, and say what the design can and cannot show
    Check(check::Args),
}

/// Runs the command, whose name is the first of `arguments`, and returns its exit status. It takes over the process: it
/// prints, tunes the allocator, and exits on a mistake in the arguments.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = Cli::parse_from(arguments);
    dissensus::tensor::reuse_freed_memory();
    let outcome = match cli.command {
        Command::Propose(args) => propose::run(args),
        Command::Study(args) => study::run(args),
        Command::Score(args) => score::run(args),
        Command::Init(args) => init::run(args),
        Command::Corpus(CorpusCommand::Check(args)) => check::run(args),
        Command::Capture(args) => capture::run(args),
        Command::Gate(args) => gate::run(args),
        Command::Dict(command) => dict::run(command),
        Command::Lens(command) => lens::run(command, cli.json),
        Command::Causal(command) => causal::run(command),
        Command::Generate(args) => generate::run(args, cli.json),
        Command::Nla(command) => nla::run(command),
        Command::Think(args) => think::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Judge(args) => judge::run(args),
        Command::Restyle(args) => restyle::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Demo(args) => study::demo::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Completions { shell } => completions(shell),
    };
    match outcome.and_then(|outcome| print(outcome, cli.json)) {
        Ok(()) => 0,
        Err(error) => {
            note!("error: {}{}", printable(&format!("{error:#}")), flag_for(&error).unwrap_or_default());
            1
        }
    }
}

/// The libraries' messages name no flags, so the one that would help is added here.
fn flag_for(error: &anyhow::Error) -> Option<&'static str> {
    match dissensus::kind_of(&**error)? {
        ErrorKind::Memory => Some(" (see --memory)"),
        ErrorKind::Device => Some(" (--device cpu)"),
        ErrorKind::ModelRules => Some(" (--no-model-rules)"),
        ErrorKind::Encoding => Some(" (as in --encoding gbk)"),
        _ => None,
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "dissensus", &mut script);
    let script = String::from_utf8(script)?;
    Ok(Outcome::new(vec![script.clone()], serde_json::json!({"script": script})))
}

fn print(outcome: Outcome, json: bool) -> anyhow::Result<()> {
    let shown = if json { format!("{:#}", outcome.json) } else { printable(&outcome.lines.join("\n")) };
    match writeln!(io::stdout(), "{shown}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => outcome.failure.map_or(Ok(()), Err),
    }
}

/// Text from a table must not drive the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}
