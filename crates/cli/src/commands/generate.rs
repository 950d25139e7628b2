use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow};
use dissensus::Observer;
use dissensus::corpus::Encoding;
use dissensus::model::{ChatOptions, End, Part, Sampling};
use dissensus::views::{PromptFile, Reply, Said, prompt_for, replies};
use serde_json::json;
use signal_hook::consts::SIGINT;

use super::Outcome;
use crate::inputs::tokens_for_words;
use crate::options::{ComputeOptions, DownloadOptions};
use crate::printable;
use crate::progress::meter;
use crate::sampling::SamplingOptions;

const BATCH: usize = 16;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A Hub id or a folder
    #[arg(long)]
    model: String,
    /// One message, through the chat template if there is one. The reply is streamed, with any thinking on standard error
    #[arg(long, value_name = "TEXT", required_unless_present = "prompts", conflicts_with = "prompts")]
    prompt: Option<String>,
    /// JSON Lines, each line {"text": …}, {"messages": […]} or {"ids": […]}
    #[arg(long, value_name = "P.jsonl")]
    prompts: Option<PathBuf>,
    /// The prompts' encoding
    #[arg(long, default_value = "utf-8")]
    encoding: Encoding,
    /// Ask a model that can think aloud not to
    #[arg(long, conflicts_with = "prompts")]
    no_thinking: bool,
    /// Also end before this token, given as its text or as id:N. It can be repeated
    #[arg(long, value_name = "TOKEN")]
    stop: Vec<String>,
    #[command(flatten)]
    sampling: SamplingOptions,
    #[command(flatten)]
    download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(args: Args, wants_json: bool) -> Result<Outcome> {
    let model = args.compute.open(&args.model, &args.download)?;
    let (sampling, options) =
        (args.sampling.for_model(&model)?, ChatOptions { thinking: args.no_thinking.then_some(false) });
    let stops = tokens_for_words(&model, &args.stop)?;
    let file = args.prompts.as_ref().map(|file| PromptFile::read(file, args.encoding, &model)).transpose()?;
    let prompts = match &file {
        Some(file) => file.ids().to_vec(),
        None => vec![prompt_for(&model, args.prompt.as_deref().unwrap_or_default(), options)?],
    };
    file.iter().try_for_each(|file| file.check(&model))?;

    let line = |reply: &Reply| match model.tokenizer() {
        Ok(_) => reply.text(&[Part::Answer]).trim_matches([' ', '\n']).to_owned(),
        Err(_) => format!("{:?}", reply.tokens.iter().map(|said| said.id).collect::<Vec<_>>()),
    };
    // The first Ctrl-C ends the batch under way and keeps the others; a second ends the program.
    let interrupted = Arc::new(AtomicBool::new(false));
    if file.is_some() {
        signal_hook::flag::register_conditional_default(SIGINT, interrupted.clone())?;
        signal_hook::flag::register(SIGINT, interrupted.clone())?;
    }
    let (is_streamed, mut meter, mut all) = (file.is_none() && !wants_json, meter(), Vec::new());
    for batch in prompts.chunks(BATCH) {
        if !is_streamed {
            meter.report("Generating", all.len(), prompts.len())?;
        }
        let hear = |said: &Said| match is_streamed {
            true => show(&said.text, said.part),
            false if interrupted.load(Ordering::Relaxed) => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        let sampling = Sampling { first_stream: all.len() as u64, ..sampling };
        let Some(finished) = replies(&model, batch, sampling, &stops, hear)? else { break };
        let lead = if all.is_empty() { "" } else { "\n\n" };
        let shown = finished.iter().map(line).collect::<Vec<_>>().join("\n\n");
        all.extend(finished);
        if !is_streamed && !wants_json && show(&format!("{lead}{shown}"), Part::Answer).is_break() {
            break;
        }
    }
    let cut = all.iter().filter(|reply| reply.end == End::Length).count();
    if cut > 0 {
        note!("{}Replies cut off at the limit of tokens: {cut}", if is_streamed { "\n" } else { "" });
    }
    let record = |reply: &Reply| {
        json!({
            "ids": reply.tokens.iter().map(|said| said.id).collect::<Vec<_>>(),
            "text": reply.text(&[Part::Marker, Part::Thinking, Part::Answer]),
            "thinking": reply.text(&[Part::Thinking]).trim(),
            "answer": reply.text(&[Part::Answer]).trim(),
            "end": reply.end,
        })
    };
    let generations: Vec<_> = all.iter().map(record).collect();
    let mut outcome = Outcome::new(Vec::new(), json!({"sampling": sampling, "generations": generations}));
    outcome.failure = (interrupted.load(Ordering::Relaxed) && all.len() < prompts.len())
        .then(|| anyhow!("interrupted after {} of {} replies", all.len(), prompts.len()));
    Ok(outcome)
}

/// Only a closed pipe breaks.
fn show(text: &str, part: Part) -> ControlFlow<()> {
    let mut to: Box<dyn Write> =
        if part == Part::Answer { Box::new(io::stdout()) } else { Box::new(io::stderr()) };
    let text = text.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    match to.write_all(text.as_bytes()).and_then(|()| to.flush()) {
        Err(_) if part == Part::Answer => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    }
}
