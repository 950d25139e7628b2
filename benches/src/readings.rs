//! Reading states from SmolLM2-135M, beside Transformers and TransformerLens.

use anyhow::{Result, anyhow, ensure};
use dissensus::ModelSource;
use dissensus::corpus::{Language, Passage};
use dissensus::model::{ChatOptions, Example, Message, Model, Point, Site};
use dissensus::study::{Input, Prompts, Reading, StateSource};
use dissensus_benches::mean_states;
use serde_json::{Value, json};

use crate::{MODEL, Peers, best_of, disagreement, number};

const LAST_BLOCK: usize = 20;
/// Prompts of equal length, so that the peers pad nothing.
const TEXT: (usize, usize) = (64, 128);
const RUNS: usize = 3;

pub(crate) fn run(peers: &Peers, model: &Model, passages: &[Passage]) -> Result<()> {
    chat(peers, model, passages)?;
    text(peers, model, passages)
}

fn sites() -> Vec<Site> {
    (0..=LAST_BLOCK).map(|block| Site::Block(block, Point::ResidPost)).collect()
}

/// By the path that a study takes, from text to states.
fn chat(peers: &Peers, model: &Model, passages: &[Passage]) -> Result<()> {
    let (prompts, source) = (Prompts::standard(Language::English), ModelSource::new(model)?);
    let both = |passage| [Reading::Asked, Reading::Claim].map(|reading| prompts.input(reading, passage));
    let inputs: Vec<Input<'_>> = passages[..1_400].iter().step_by(15).flat_map(both).collect();
    let layers: Vec<usize> = (0..=LAST_BLOCK).collect();
    let read = |inputs| source.read(inputs, &layers).map_err(|error| anyhow!(error.cause));
    read(&inputs[..8])?;
    let (seconds, readouts) = best_of(RUNS, || read(&inputs))?;
    let states: Vec<f64> =
        readouts.iter().flat_map(|readout| readout.states.row(LAST_BLOCK)).map(|&x| x.into()).collect();

    let message = |input: &Input<'_>| {
        if let Input::Chat { message, .. } = input { Some(message.clone()) } else { None }
    };
    let messages: Vec<String> = inputs.iter().filter_map(message).collect();
    let encode =
        |message| Ok(model.tokenizer()?.encode_chat(&[Message::user(message)], ChatOptions::default())?.ids);
    let ids: Vec<Vec<u32>> = messages.iter().map(encode).collect::<Result<_>>()?;
    println!("\nasked and claim: {}", describe(model, ids.into_iter().map(Example::last).collect())?);
    compare(peers, json!({"messages": messages, "pool": "last"}), seconds, &states)
}

fn text(peers: &Peers, model: &Model, passages: &[Passage]) -> Result<()> {
    let joined: Vec<&str> = passages.iter().step_by(10).map(|passage| passage.text.as_str()).collect();
    let tokens = model.tokenizer()?.encode(&joined.join(" "))?.ids;
    let (ids, sites): (Vec<&[u32]>, _) = (tokens.chunks_exact(TEXT.1).take(TEXT.0).collect(), sites());
    ensure!(ids.len() == TEXT.0, "too little text");
    let examples: Vec<Example> =
        ids.iter().map(|ids| Example { ids: ids.to_vec(), positions: (1..TEXT.1).collect() }).collect();
    let (seconds, states) = best_of(RUNS, || Ok(mean_states(model, &examples, &sites)?))?;
    println!("\nText with no shared prefixes: {}", describe(model, examples)?);
    let last = states.chunks(model.config().width()).skip(LAST_BLOCK).step_by(sites.len());
    let last: Vec<f64> = last.flatten().map(|&x| x.into()).collect();
    compare(peers, json!({"ids": ids, "pool": "mean"}), seconds, &last)
}

fn describe(model: &Model, examples: Vec<Example>) -> Result<String> {
    let (prompts, tokens) = (examples.len(), examples.iter().map(|example| example.ids.len()).sum::<usize>());
    let computed = model.capture(examples).read(sites()).mean().tokens_computed()?;
    Ok(format!("{prompts} prompts, {tokens} tokens, {computed} computed, to block {LAST_BLOCK}"))
}

fn compare(peers: &Peers, mut work: Value, ours: f64, states: &[f64]) -> Result<()> {
    (work["model"], work["last_block"], work["runs"]) = (json!(MODEL), json!(LAST_BLOCK), json!(RUNS));
    let file = peers.folder.join("readings.json");
    std::fs::write(&file, work.to_string())?;
    println!("  {:<16} {ours:>6.2} s", "dissensus");
    for peer in ["Transformers", "TransformerLens"] {
        let result = peers.ask("readings.py", &file, &[peer])?;
        let (seconds, error) = (number(&result, "seconds")?, disagreement(states, &result["states"])?);
        println!(
            "  {peer:<16} {seconds:>6.2} s at batch size {}: {:.2} times; states differ by {error:.0e}",
            result["batch"],
            seconds / ours
        );
    }
    Ok(())
}
