use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use dissensus::report::Trace;
use dissensus::store::{check_output, write_atomically};
use dissensus::views::Thinker;
use serde_json::json;

use super::Outcome;
use crate::printable;
use crate::progress::meter;
use crate::views::{Opened, ViewOptions};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// One message, through the chat template if there is one
    #[arg(long, value_name = "TEXT", required_unless_present = "trace")]
    prompt: Option<String>,
    /// Export a saved trace instead
    #[arg(long, value_name = "T.json", conflicts_with_all = ["prompt", "model"])]
    trace: Option<PathBuf>,
    /// The trace as .json, or its page as .html. It can be given twice
    #[arg(long, value_name = "T.json|F.html", required = true)]
    out: Vec<PathBuf>,
    /// With a pair, describe so many positions, spread over the reply
    #[arg(long, value_name = "N", default_value_t = 16)]
    describe: usize,
    /// Or these, counted from the prompt's first token
    #[arg(long, value_delimiter = ',', conflicts_with = "describe", requires = "pair")]
    positions: Vec<usize>,
    /// Words to follow along the trace, beside the reply's own. The page opens with the first
    #[arg(long, value_name = "WORD", value_delimiter = ',', conflicts_with = "trace")]
    pin: Vec<String>,
    #[command(flatten)]
    views: ViewOptions,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let is =
        |file: &PathBuf, kind: &str| file.extension().is_some_and(|found| found.eq_ignore_ascii_case(kind));
    for out in &args.out {
        ensure!(
            is(out, "json") || is(out, "html"),
            "{} must end in .json for the trace or .html for its page",
            out.display()
        );
        check_output(out, &args.trace)?;
    }
    let trace = args.trace.as_ref().map_or_else(|| args.think(), |file| Ok(Trace::read(file)?))?;
    for out in &args.out {
        if is(out, "json") { trace.save(out)? } else { write_atomically(out, trace.page()?.as_bytes())? }
    }
    let descriptions = || trace.tokens.iter().filter_map(|token| token.description.as_ref());
    let problems = descriptions().filter(|description| description.problem.is_some()).count();
    let mut lines = vec![format!(
        "{} tokens, of which {} are described",
        trace.tokens.len(),
        descriptions().count() - problems
    )];
    lines.extend(
        (problems > 0).then(|| format!("Replies of the verbalizer that were no description: {problems}")),
    );
    lines.extend(args.out.iter().map(|out| format!("Wrote {}", out.display())));
    Ok(Outcome::new(lines, json!({"trace": trace})))
}

impl Args {
    fn think(&self) -> Result<Trace> {
        let Opened { mut thinker, options, sampling, files } = self.views.open()?;
        self.out.iter().try_for_each(|out| check_output(out, &files))?;
        self.pin.iter().try_for_each(|word| thinker.spell(word).map(drop))?;
        let hear = |trace: &Trace| {
            if let Some(token) = trace.tokens.last().filter(|token| token.part != "prompt") {
                std::io::Write::write_all(&mut std::io::stderr(), printable(&token.text).as_bytes()).ok();
            }
            ControlFlow::Continue(())
        };
        let mut trace = thinker.think(self.prompt.as_deref().unwrap_or_default(), options, sampling, hear)?;
        note!();
        let words = [self.pin.clone(), thinker.usual_words(&trace)].concat();
        thinker.pin(&mut trace, &words)?;
        trace.pinned = self.pin.first().and(trace.words.first()).map(|first| first.word.clone());
        let positions = if self.positions.is_empty() {
            Thinker::usual_positions(&trace, self.describe)
        } else {
            self.positions.clone()
        };
        thinker.describe(&mut trace, &positions, meter(), || true)?;
        Ok(trace)
    }
}
