//! Fitting and reading a lens on SmolLM2-135M, beside TransformerLens.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use dissensus::corpus::Passage;
use dissensus::lens::{Fit, Lens, Precision, Reader};
use dissensus::model::Model;
use dissensus::tch::{Device, Tensor};
use serde_json::{Value, json};

use crate::{MODEL, Peers, best_of, number};

const FITTED: usize = 128;
const READ: usize = 512;

pub(crate) fn run(peers: &Peers, model: &Model, passages: &[Passage]) -> Result<()> {
    let text: Vec<&str> = passages.iter().step_by(100).map(|passage| passage.text.as_str()).collect();
    let ids = model.tokenizer()?.encode_literal(&text.join(" "))?.ids;
    let (fitted, read) = (&ids[..FITTED], ids.get(..READ).context("the text is too short")?);
    let [prompt, ours, theirs] =
        ["lens.json", "lens.pt", "lens.safetensors"].map(|name| peers.folder.join(name));
    let ask = |verb: &str, ids: &[u32], lens: Option<&Path>| -> Result<Value> {
        std::fs::write(&prompt, json!(ids).to_string())?;
        let files = lens
            .into_iter()
            .chain([prompt.as_path(), &theirs])
            .map(Path::as_os_str)
            .filter_map(OsStr::to_str);
        peers.ask("lens.py", verb.as_ref(), &[MODEL].into_iter().chain(files).collect::<Vec<_>>())
    };

    // Loads the weights, and hashes them for the lens's card.
    Fit { skip: 1, ..Fit::default() }.run(model, &[&ids[..3]], None, |_| {})?;
    let (seconds, lens) = best_of(1, || Ok(Fit::default().run(model, &[fitted], None, |_| {})?))?;
    let peer = number(&ask("fit", fitted, None)?, "seconds")?;
    let (other, mut worst) = (Lens::read(&theirs)?, 0.0_f64);
    for &layer in &lens.card().layers {
        let (found, expected) = (lens.matrix(layer, Device::Cpu)?, other.matrix(layer, Device::Cpu)?);
        let error = ((found - &expected).norm() / expected.norm()).double_value(&[]);
        ensure!(error < 1e-4, "the peer fitted something else: relative difference {error:.1e}");
        worst = worst.max(error);
    }
    println!(
        "Lens fit, {FITTED} tokens, all layers: {seconds:.1} s; TransformerLens {peer:.1} s; {:.2} times; difference {worst:.1e}",
        peer / seconds
    );

    lens.save(&ours, Precision::F32)?;
    let reader = Reader::new(model, &lens)?;
    let (seconds, readout) = best_of(2, || Ok(reader.read(read, 10, &[], None)?))?;
    let peer = ask("read", read, Some(&ours))?;
    let top = Vec::<i64>::try_from(Tensor::read_safetensors(&theirs)?.remove(0).1.reshape([-1]))?;
    let same = readout.top.iter().zip(&top).filter(|(ours, theirs)| i64::from(**ours) == **theirs).count()
        as f64
        / top.len() as f64;
    ensure!(
        top.len() == readout.top.len() && same > 0.995,
        "the peer read other words: {same:.4} are in the same place"
    );
    let (peer_seconds, peak) = (number(&peer, "seconds")?, &peer["peak_gb"]);
    println!(
        "Top-10 readout, {READ} tokens, all layers: {seconds:.2} s; TransformerLens {peer_seconds:.2} s with a peak of {peak} GB; {:.2} times; {:.2}% of words in the same place",
        peer_seconds / seconds,
        100.0 * same
    );
    Ok(())
}
