//! Opens a published transcoder, lists the strongest features on each token, and splices it in.
//!
//!     cargo run --release --example transcoder [MODEL DICTIONARY LAYER]
//!
//! The default model and dictionary are gated: accept their terms on the Hub, and set HF_TOKEN.
#![allow(clippy::print_stdout, reason = "an example")]

use dissensus::dict::{self, Dictionary, Example, Losses, OpenOptions};
use dissensus::model::{DeviceChoice, Dtype, HubOptions, Model, Placement};

const DICTIONARY: &str = "hf://google/gemma-scope-2-270m-it/transcoder_all/layer_{layer}_width_16k_l0_small";

fn main() -> anyhow::Result<()> {
    let argument = |index, default: &str| std::env::args().nth(index).unwrap_or_else(|| default.into());
    let placement = Placement::new(DeviceChoice::Auto, Dtype::Auto)?;
    let model = Model::open(&argument(1, "google/gemma-3-270m-it"), &HubOptions::default(), placement)?;
    let options = OpenOptions { layer: Some(argument(3, "9").parse()?), ..OpenOptions::default() };
    let transcoder = Dictionary::open(&argument(2, DICTIONARY), &options, placement.device)?;

    // The dictionary picks its own sites, and refuses a model that it was not made for.
    let sites = transcoder.card.sites_in(&model)?;
    println!("{} features, from {} to {}", transcoder.card.features, sites.input, sites.output);

    let tokens = model.tokenizer()?.encode("The state should not lend grain at interest.")?;
    let examples = Example::all([tokens.ids], Some(model.tokenizer()?));
    dict::read(&model, &[&transcoder], &examples, |reading| {
        for (row, &position) in examples[0].positions.iter().enumerate() {
            let mut active = reading.features.row(row).to_vec();
            active.sort_by(|a, b| b.1.total_cmp(&a.1));
            println!(
                "{:>12} {:.2?}",
                &tokens.text[tokens.spans[position].clone()],
                &active[..active.len().min(3)]
            );
        }
        println!(
            "L0 {:.1}, variance explained {:.2}",
            reading.fit.l0(),
            reading.fit.explained().unwrap_or(f64::NAN)
        );
        anyhow::Ok(())
    })?;

    if let Some(loss) = Losses::measure(&model, &transcoder, &examples)? {
        println!(
            "loss {:.2}; with the transcoder in place of the MLP {:.2}; with zeros {:.2}",
            loss.clean, loss.spliced, loss.zeroed
        );
    }
    Ok(())
}
