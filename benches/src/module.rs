//! The Python module beside the same call from Rust, and beside TransformerLens and nnsight in its own process.

use anyhow::Result;
use dissensus::corpus::{Language, Passage};
use dissensus::model::{ChatOptions, Model, Site};
use dissensus::study::{Input, Prompts, Reading};
use dissensus::views::{Pooling, prompt_for};
use serde_json::json;

use crate::{MODEL, Peers, best_of, number};

const LAST_BLOCK: usize = 20;
const RUNS: usize = 5;

pub(crate) fn run(peers: &Peers, model: &Model, passages: &[Passage]) -> Result<()> {
    let (prompts, mut ids) = (Prompts::standard(Language::English), Vec::new());
    for (passage, reading) in
        passages[..1_400].iter().step_by(15).flat_map(|own| [(own, Reading::Asked), (own, Reading::Claim)])
    {
        if let Input::Chat { message, .. } = prompts.input(reading, passage) {
            ids.push(prompt_for(model, &message, ChatOptions::default())?);
        }
    }
    let sites = || (0..=LAST_BLOCK).map(Site::output_of);
    let (rust, _) = best_of(RUNS, || {
        let trace = Pooling::Last.run(model, &ids).read(sites()).forward()?;
        Ok(sites().map(|site| trace.joined(site)).collect::<Result<Vec<_>, _>>()?)
    })?;
    let file = peers.folder.join("module.json");
    std::fs::write(
        &file,
        json!({"model": MODEL, "ids": ids, "pool": "last", "last_block": LAST_BLOCK, "runs": RUNS})
            .to_string(),
    )?;
    let found = peers.ask("module.py", &file, &[])?;
    let module = number(&found, "module")?;
    println!(
        "\n{} readings in f32: Rust {rust:.2} s, the module {module:.2} s ({:+.1}%)",
        ids.len(),
        100.0 * (module / rust - 1.0)
    );
    for peer in ["TransformerLens", "nnsight"] {
        println!("  {peer} {:.2} s: {:.2} times", number(&found, peer)?, number(&found, peer)? / module);
    }
    Ok(())
}
