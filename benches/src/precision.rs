//! bf16 beside Transformers' bf16: how near each stays to f32, and how long each takes.

use anyhow::Result;
use dissensus::corpus::{Language, Passage};
use dissensus::model::{ChatOptions, Dtype, Example, Message, Model, Point, Site};
use dissensus::study::{Input, Prompts, Reading};
use dissensus_benches::mean_states;
use serde_json::json;

use crate::{Peers, best_of, number, open, relative_error};

const MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
const RUNS: usize = 3;

pub(crate) fn run(peers: &Peers, passages: &[Passage]) -> Result<()> {
    let (models, prompts) =
        ([open(MODEL, Dtype::F32)?, open(MODEL, Dtype::Bf16)?], Prompts::standard(Language::English));
    let (tokenizer, mut asked) = (models[0].tokenizer()?, Vec::new());
    for passage in passages[..1_400].iter().step_by(22) {
        if let Input::Chat { message, .. } = prompts.input(Reading::Asked, passage) {
            asked.push(tokenizer.encode_chat(&[Message::user(message)], ChatOptions::default())?.ids);
        }
    }
    let joined: Vec<&str> = passages.iter().step_by(10).map(|passage| passage.text.as_str()).collect();
    let text = tokenizer.encode(&joined.join(" "))?.ids.chunks_exact(128).take(16).map(Vec::from).collect();

    println!(
        "\n{MODEL}, every block. The error is each state's distance from f32's over its length, averaged."
    );
    compare(peers, &models, "asked", asked, "last")?;
    compare(peers, &models, "16 texts of 128 tokens", text, "mean")
}

fn compare(peers: &Peers, models: &[Model; 2], name: &str, ids: Vec<Vec<u32>>, pool: &str) -> Result<()> {
    let (blocks, width) = (models[0].config().blocks(), models[0].config().width());
    let sites: Vec<Site> = (0..blocks).map(|block| Site::Block(block, Point::ResidPost)).collect();
    let example = |ids: &Vec<u32>| match pool {
        "last" => Example::last(ids.clone()),
        _ => Example { ids: ids.clone(), positions: (1..ids.len()).collect() },
    };
    let examples: Vec<Example> = ids.iter().map(example).collect();
    let read = |model: &Model| Ok(mean_states(model, &examples, &sites)?);
    let [(in_f32, exact), (ours, narrow)] =
        [best_of(RUNS, || read(&models[0]))?, best_of(RUNS, || read(&models[1]))?];

    let file = peers.folder.join("precision.json");
    let work = json!({"model": MODEL, "ids": ids, "pool": pool, "last_block": blocks - 1, "runs": RUNS, "dtype": "bfloat16"});
    std::fs::write(&file, work.to_string())?;
    let mut peer = peers.ask("readings.py", &file, &["Transformers"])?;
    let (seconds, theirs): (_, Vec<f32>) =
        (number(&peer, "seconds")?, serde_json::from_value(peer["every_block"].take())?);
    let error = |found: &[f32]| relative_error(found, &exact, width).map(|error| 100.0 * error);
    println!("{name}: {} prompts", ids.len());
    println!("  dissensus in f32      {in_f32:>6.2} s");
    println!("  dissensus in bf16     {ours:>6.2} s, error {:.2}%", error(&narrow)?);
    println!(
        "  Transformers in bf16  {seconds:>6.2} s, error {:.2}%: {:.2} times",
        error(&theirs)?,
        seconds / ours
    );
    Ok(())
}
