//! The `dissensus` command.

fn main() -> std::process::ExitCode {
    dissensus_cli::run(std::env::args_os()).into()
}
