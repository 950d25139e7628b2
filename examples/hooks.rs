//! Reads a site, patches one prompt with another's activations, and takes a gradient.
//!
//!     cargo run --release --example hooks [MODEL]
#![allow(clippy::print_stdout, reason = "an example")]

use dissensus::model::{Edit, HubOptions, Model, Placement, Point, Site, Trace};

fn main() -> anyhow::Result<()> {
    let name = std::env::args().nth(1).unwrap_or_else(|| "HuggingFaceTB/SmolLM2-135M-Instruct".into());
    let model = Model::open(&name, &HubOptions::default(), Placement::CPU)?;
    let tokenizer = model.tokenizer()?;
    let france = tokenizer.encode("The capital of France is the city of")?;
    let japan = tokenizer.encode("The capital of Japan is the city of")?;
    let likeliest = |trace: &Trace| -> anyhow::Result<(i64, String)> {
        let id = trace.get(Site::Logits, 0)?.get(-1).argmax(0, false).int64_value(&[]);
        Ok((id, tokenizer.decode(&[id as u32])?))
    };

    // Read. One batch holds both prompts, and the graph is kept for the gradient below.
    let site = Site::Block(model.config().blocks() / 3, Point::ResidPost);
    let clean =
        model.run(&[&france.ids, &japan.ids]).read([site, Site::Logits]).with_gradients().forward()?;
    let (answer, word) = likeliest(&clean)?;
    println!("{} →{word}", france.text);

    // Change. The first prompt gets the second's state at the token where they part.
    let country = france.ids.iter().zip(&japan.ids).take_while(|(a, b)| a == b).count() as i64;
    let patch = Edit::replace(&clean.get(site, 1)?.get(country)).at([country]);
    let patched = model.run(&[&france.ids]).edit(site, patch).read([Site::Logits]).forward()?;
    println!("with that token's {site} from the second prompt →{}", likeliest(&patched)?.1);

    // Differentiate. Spans map each position back to the text.
    let logit = clean.get(Site::Logits, 0)?.get(-1).get(answer);
    let gradient = clean.gradients(&logit, site)?.remove(0);
    println!("gradient of the first answer's logit at {site}:");
    for (position, span) in (0..).zip(france.spans) {
        println!("{:>10} {:.4}", &france.text[span], gradient.get(position).norm().double_value(&[]));
    }
    Ok(())
}
