use std::path::PathBuf;

use anyhow::{Result, ensure};
use dissensus::lens::{Change, Intervention, Lens, LogitLens, Reader, Readout, Transport};
use dissensus::model::Model;
use dissensus::store::check_output;
use dissensus::views::lens_page;
use dissensus::{Observer, report, tokens_for_word};
use serde_json::{Value, json};

use super::{Blocks, Outcome, describe};
use crate::inputs::{OnPrompts, tokens_for_words};
use crate::progress::meter;

/// Past this many ids, the JSON would take gigabytes to build.
const MAX_PRINTED: usize = 10_000_000;
const PROMPTS_AT_ONCE: usize = 64;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").requires("at"))]
pub(crate) struct Args {
    #[command(flatten)]
    input: OnPrompts,
    /// A .safetensors or .pt file, or hf://owner/repo/path [default: the logit lens]
    #[arg(long)]
    lens: Option<String>,
    /// The blocks to read, as in 3,8-12 [default: all that the lens has, and the last]
    #[arg(long)]
    layers: Option<Blocks>,
    /// The words kept at each layer and position
    #[arg(long, value_name = "K", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1_000))]
    top: u16,
    /// Also give this word's rank everywhere; id:N names a token by its number
    #[arg(long)]
    word: Vec<String>,
    /// Write a grid to explore
    #[arg(long, value_name = "F.html")]
    out: Option<PathBuf>,
    /// First steer the model toward this word
    #[arg(long, value_name = "WORD", group = "change")]
    steer: Option<String>,
    /// First remove these words' directions
    #[arg(long, value_name = "WORD", num_args = 1.., group = "change")]
    ablate: Vec<String>,
    /// First swap two words
    #[arg(long, value_name = "WORD", num_args = 2, group = "change", action = clap::ArgAction::Set)]
    swap: Vec<String>,
    /// The blocks at which to steer, ablate or swap, at every position but the first
    #[arg(long, value_name = "BLOCKS", requires = "change")]
    at: Option<Blocks>,
    /// For steering, in median residual norms; for a swap, the share of the way
    #[arg(long, default_value_t = 1.0, allow_negative_numbers = true)]
    strength: f64,
}

pub(super) fn run(args: Args, wants_json: bool) -> Result<Outcome> {
    let lens = args.lens.as_ref().map(|path| Lens::open(path, &args.input.download.hub())).transpose()?;
    let (model, prompts) = args.input.open()?;
    let mut reader = Reader::new(&model, lens.as_ref().map_or(&LogitLens as &dyn Transport, |lens| lens))?;
    if let Some(Blocks(layers)) = &args.layers {
        reader = reader.at_layers(layers)?;
    }
    let words = tokens_for_words(&model, &args.word)?;
    let (top, intervention) = (usize::from(args.top), args.intervention(&model)?);
    prompts.check(&model)?;

    let mut outcome =
        Outcome::new(Vec::new(), json!({"layers": reader.layers(), "ids": prompts.ids(), "words": words}));
    if let Some(out) = &args.out {
        let lens_file = lens.as_ref().and_then(Lens::file).map(PathBuf::from);
        check_output(out, model.files().iter().chain([&args.input.prompts]).chain(&lens_file))?;
        let mut page = lens_page(&model, &reader, prompts.ids(), (top, &words), intervention.as_ref())?;
        let through = lens.as_ref().map_or("the logit lens".into(), |lens| describe(lens.card()));
        page.facts = format!(
            "{}, through {through}{}",
            dissensus::store::public_name(model.name()),
            args.change_in_words()
        );
        (page.pinned, page.is_logit_lens) = (words.first().copied(), lens.is_none());
        report::write_lens_page(&page, out)?;
        outcome.lines.push(format!("Wrote {}", out.display()));
        outcome.json["out"] = out.to_string_lossy().into();
        if !wants_json {
            return Ok(outcome);
        }
    }

    let printed =
        prompts.ids().iter().map(Vec::len).sum::<usize>() * reader.layers().len() * (top + words.len());
    ensure!(
        !wants_json || printed <= MAX_PRINTED,
        "the result would hold {printed} words, and the limit is {MAX_PRINTED}; use fewer prompts, --layers or --top"
    );
    let (mut meter, mut readouts) = (meter(), Vec::new());
    // The lines show the last position alone, and so can share their passes over the weights and the head.
    let (mut done, together) = (0, if wants_json { 1 } else { PROMPTS_AT_ONCE });
    for some in prompts.ids().chunks(together) {
        if wants_json {
            readouts.push(reader.read(&some[0], top, &words, intervention.as_ref())?);
        } else {
            let readout = reader.read_last(some, top, &words, intervention.as_ref())?;
            for row in 0..some.len() {
                outcome.lines.push(format!("Prompt {}, at its last token:", done + row + 1));
                outcome.lines.extend(lines_of(&model, reader.layers(), (&readout, row), &words)?);
            }
        }
        done += some.len();
        meter.report("Reading prompts", done, prompts.ids().len())?;
    }
    outcome.json["top"] = readouts.iter().map(|readout| nested(&readout.top)).collect();
    outcome.json["probabilities"] =
        readouts.iter().map(|readout| nested(&readout.top_probabilities)).collect();
    outcome.json["ranks"] = readouts.iter().map(|readout| nested(&readout.ranks)).collect();
    Ok(outcome)
}

impl Args {
    fn intervention(&self, model: &Model) -> Result<Option<Intervention>> {
        let (tokens, strength) = (|word: &String| tokens_for_word(model, word), self.strength);
        let change = match (&self.steer, &self.swap[..], &self.ablate[..]) {
            (Some(word), ..) => Change::Steer { word: tokens(word)?[0], strength },
            (_, [a, b], _) => Change::Swap { words: [tokens(a)?[0], tokens(b)?[0]], strength },
            (.., words) => Change::Ablate { words: tokens_for_words(model, words)? },
        };
        Ok(self.at.clone().map(|Blocks(layers)| Intervention { change, layers, positions: None }))
    }

    fn change_in_words(&self) -> String {
        let Some(Blocks(layers)) = &self.at else { return String::new() };
        match (&self.steer, &self.swap[..]) {
            (Some(word), _) => {
                format!(", steered toward {word:?} with strength {} at {layers:?}", self.strength)
            }
            (_, [a, b]) => {
                format!(", with {a:?} and {b:?} swapped with strength {} at {layers:?}", self.strength)
            }
            _ => format!(", with {:?} ablated at {layers:?}", self.ablate),
        }
    }
}

fn lines_of(
    model: &Model,
    layers: &[usize],
    (readout, last): (&Readout, usize),
    words: &[u32],
) -> Result<Vec<String>> {
    let label = |id: u32| model.label(&[], id);
    let top = readout.top.dim().2;
    let of_layer = |(at, layer)| {
        let mut line = format!("{layer:>4} ");
        for rank in 0..top {
            line += &format!(" {:?}", label(readout.top[[last, at, rank]])?);
        }
        for (index, &word) in words.iter().enumerate() {
            line += &format!(" | {:?} is number {}", label(word)?, readout.ranks[[last, at, index]] + 1);
        }
        Ok(line)
    };
    layers.iter().enumerate().map(of_layer).collect()
}

fn nested<T: Copy + Into<Value>>(values: &ndarray::Array3<T>) -> Value {
    let rows = |table: ndarray::ArrayView2<'_, T>| {
        table.outer_iter().map(|row| Value::from(row.to_vec())).collect::<Value>()
    };
    values.outer_iter().map(rows).collect()
}
