//! Each command from outside, on a small input and a large one, beside the time that its products alone would take.

use std::fmt::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use dissensus::corpus::Passage;
use dissensus::model::{Dtype, Model};
use dissensus::pipeline::product_gflops;
use serde_json::json;

use crate::{MODEL, Peers, open, process};

/// The tokens of text, and the passages, of the small input and of the large.
const SIZES: [[usize; 2]; 2] = [[2_048, 60], [32_768, 600]];

/// The arguments, in an order in which each finds its inputs. Where passes of the model should be all the work, also
/// how many blocks each token of the text goes through.
const COMMANDS: [(&str, Option<usize>); 25] = [
    ("init start", None),
    ("corpus check passages.jsonl", None),
    ("study passages.jsonl MODEL --dry-run", None),
    ("study passages.jsonl MODEL --gate-only --out report", None),
    ("study passages.jsonl MODEL --gate-only --out again", None),
    ("score passages.jsonl --axis report --out scores.csv", None),
    (
        "capture MODEL --prompts passages-as-prompts.jsonl --site blocks.*.hook_resid_post --pool mean --out states",
        None,
    ),
    ("gate passages.jsonl --states states", None),
    (
        "capture MODEL --prompts prompts.jsonl --site blocks.29.hook_resid_post --pool mean --out means",
        Some(30),
    ),
    ("capture MODEL --prompts prompts.jsonl --site blocks.14.hook_resid_post --out x", Some(15)),
    (
        "dict train MODEL --prompts prompts.jsonl --layers 14 --target resid_post --features 2048 --batch 512 --epochs 4 --out d",
        None,
    ),
    ("dict check d/blocks.14 MODEL --prompts prompts.jsonl", Some(15)),
    ("dict show d/blocks.14 MODEL --prompts prompts.jsonl --out features.html", Some(15)),
    ("dict apply d/blocks.14 --input x --out y", None),
    ("dict compare d/blocks.14 d/blocks.14", None),
    (
        "causal fit MODEL --prompts prompts.jsonl --site blocks.15.hook_resid_post --lags 1 --latents 32 --out structure",
        Some(16),
    ),
    ("causal test structure MODEL --prompts prompts.jsonl --relations 3 --out relations.html", None),
    ("lens fit MODEL --prompts few.jsonl --layers 28 --out lens.safetensors", None),
    ("lens read MODEL --prompts prompts.jsonl", Some(30)),
    ("lens read MODEL --prompts few.jsonl --lens lens.safetensors --out grid.html", None),
    ("generate MODEL --prompts few.jsonl --max-tokens 64", None),
    ("think MODEL --prompt Count --max-tokens 64 --dict d/blocks.14 --out trace.html", None),
    (
        "judge few-passages.jsonl --model HuggingFaceTB/SmolLM2-1.7B-Instruct --sides --allow-failures --out sides.csv",
        None,
    ),
    ("cache verify", None),
    ("doctor", None),
];

pub(crate) fn run(peers: &Peers, texts: &[String], passages: &[Passage]) -> Result<()> {
    let model = open(MODEL, Dtype::Auto)?;
    let rate = 1e9 * product_gflops(model.placement(), [1_024, model.config().width()])?;
    let folders = [tempfile::tempdir_in(&peers.folder)?, tempfile::tempdir_in(&peers.folder)?];
    for (folder, size) in folders.iter().zip(SIZES) {
        write_inputs(folder.path(), &model, (texts, passages), size)?;
    }
    println!(
        "\nCommands on {MODEL} in {}, on {:?} and on {:?} tokens and passages",
        model.placement().dtype,
        SIZES[0],
        SIZES[1]
    );
    for (arguments, blocks) in COMMANDS {
        let mut line = String::new();
        for folder in &folders {
            let start = Instant::now();
            let mut command =
                process::command(folder.path(), &arguments.replace("MODEL", &format!("--model {MODEL}")))?;
            let output = command.output()?;
            ensure!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
            write!(line, "{:>7.2} s", start.elapsed().as_secs_f64())?;
        }
        let floor = blocks
            .map(|blocks| (2 * SIZES[1][0] * blocks * model.config().weights_per_block()) as f64 / rate);
        println!(
            "{line}  floor {:>5}  {arguments}",
            floor.map_or(String::new(), |floor| format!("{floor:.1}"))
        );
    }
    Ok(())
}

fn write_inputs(
    folder: &Path,
    model: &Model,
    (texts, all): (&[String], &[Passage]),
    [tokens, count]: [usize; 2],
) -> Result<()> {
    let write = |name: &str, lines: &[serde_json::Value]| {
        std::fs::write(folder.join(name), lines.iter().map(|line| format!("{line}\n")).collect::<String>())
    };
    let ids = model.tokenizer()?.encode(&texts.join("\n"))?.ids;
    let prompts: Vec<_> = ids[..tokens].chunks(128).map(|ids| json!({"ids": ids})).collect();
    write("prompts.jsonl", &prompts)?;
    write("few.jsonl", &prompts[..prompts.len() / 16])?;
    let passages: Vec<&Passage> = all.iter().step_by(all.len() / count).take(count).collect();
    let rows: Vec<_> = passages
        .iter()
        .map(|own| json!({"question": own.question, "stance": own.stance, "text": own.text}))
        .collect();
    write("passages.jsonl", &rows)?;
    write("few-passages.jsonl", &rows[..count / 15])?;
    Ok(write(
        "passages-as-prompts.jsonl",
        &passages.iter().map(|own| json!({"text": own.text})).collect::<Vec<_>>(),
    )?)
}
