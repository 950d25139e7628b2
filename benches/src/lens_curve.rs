//! How a lens's readout nears that of a long fit as prompts are added, on SmolLM2-135M's last six blocks.

use anyhow::Result;
use dissensus::lens::{Fit, Lens, LogitLens, Reader, Readout, Transport};
use dissensus::model::Model;
use dissensus::store::Cache;

const PROMPTS: usize = 128;
const HELD_OUT: usize = 8;
const TOP: usize = 10;

pub(crate) fn run(model: &Model, articles: &[String]) -> Result<()> {
    let blocks = model.config().blocks();
    let fit = Fit { layers: Some((blocks - 6..blocks - 1).collect()), tolerance: 0.0, ..Fit::default() };
    let (held_out, articles) = articles.split_at(HELD_OUT);
    let (held_out, prompts) = (pieces(model, held_out, HELD_OUT)?, pieces(model, articles, PROMPTS)?);

    // Each part doubles the prompts so far.
    let (cache, mut parts) = (Cache::standard()?, Vec::new());
    for end in (0..=PROMPTS.ilog2()).map(|power| 1 << power) {
        parts.push(fit.run(model, &prompts[end / 2..end], Some(&cache), |_| {})?);
    }
    let read = |lens: &dyn Transport| -> Result<Vec<Readout>> {
        let reader = Reader::new(model, lens)?.at_layers(&parts[0].card().layers)?;
        Ok(held_out.iter().map(|ids| reader.read(ids, TOP, &[], None)).collect::<Result<_, _>>()?)
    };
    let first = |count: usize| Lens::merge(&parts[..count].iter().collect::<Vec<_>>());
    let reference = read(&first(parts.len())?)?;
    println!(
        "Against a fit on {PROMPTS} prompts, on {HELD_OUT} other articles, over blocks {:?}:",
        parts[0].card().layers
    );
    println!("  the logit lens: {}", agreement(&read(&LogitLens)?, &reference));
    for count in 1..=parts.len() {
        let lens = first(count)?;
        let (prompts, roughness) =
            (lens.card().prompts.unwrap_or(0), lens.card().roughness().unwrap_or(f64::NAN));
        println!("  {prompts} prompts, roughness {roughness:.3}: {}", agreement(&read(&lens)?, &reference));
    }
    let halves = [read(&first(parts.len() - 1)?)?, read(&parts[parts.len() - 1])?];
    println!("  one half against the other: {}", agreement(&halves[0], &halves[1]));
    Ok(())
}

/// The first piece of each text, then the second of each, and so on.
fn pieces(model: &Model, texts: &[String], count: usize) -> Result<Vec<Vec<u32>>> {
    let (tokenizer, length) = (model.tokenizer()?, Fit::default().max_tokens);
    let texts: Vec<Vec<u32>> =
        texts.iter().map(|text| Ok(tokenizer.encode_literal(text)?.ids)).collect::<Result<_>>()?;
    let round = |piece: usize| texts.iter().filter_map(move |ids| ids.chunks_exact(length).nth(piece));
    Ok((0..count).flat_map(round).take(count).map(<[u32]>::to_vec).collect())
}

/// Past the positions that a fit skips.
fn agreement(ours: &[Readout], reference: &[Readout]) -> String {
    let (mut cells, mut first, mut shared) = (0.0, 0.0, 0.0);
    for (ours, reference) in ours.iter().zip(reference) {
        let skipped = Fit::default().skip * ours.top.dim().1;
        for (a, b) in ours.top.rows().into_iter().zip(reference.top.rows()).skip(skipped) {
            cells += 1.0;
            first += f64::from(a[0] == b[0]);
            shared +=
                a.iter().filter(|&word| b.iter().any(|other| other == word)).count() as f64 / TOP as f64;
        }
    }
    format!(
        "the same top word in {:.1}% of cells, {:.1}% of the top {TOP} shared",
        100.0 * first / cells,
        100.0 * shared / cells
    )
}
