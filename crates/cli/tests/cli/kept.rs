//! Work is not lost, and nothing stale or partial passes for a result.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use dissensus::corpus::{Corpus, Passage};
use dissensus::study::{DictionarySettings, FileSource, Settings, Study};
use serde_json::{Value, json};

use crate::{Running, Scratch};

#[test]
fn what_a_study_trained_and_fitted_outlasts_the_cache() {
    let scratch = Scratch::new();
    let mut first = scratch.json("study all.toml --out out");
    scratch.json("cache clear --all");
    let made = scratch.read("out/made.json");
    assert!(made.contains("dictionaries/seed-1/") && first["pending"] == json!([]), "{made}");

    // Used again into the same folder, they stay there.
    let mut again =
        scratch.json("study all.toml --dict out/dictionaries --lens out/lens.safetensors --out out");
    for (stage, part) in [("features", "carry_over"), ("lens", "gate")] {
        assert_eq!(first[stage][part].take(), again[stage][part].take());
    }
    assert_eq!(scratch.read("out/made.json"), made);
    assert!(scratch.path("out/lens.safetensors").is_file());

    scratch.write("mine/dictionaries/notes.txt", "Not the study's.");
    scratch.assert_refuses("study all.toml --out mine", "not part of a dissensus report");
}

#[test]
fn a_report_that_was_cut_short_as_it_was_written_is_finished() {
    let scratch = Scratch::new();
    scratch.write("out/dictionaries/seed-0/.draft-killed", "Half");
    scratch.json("study all.toml --out out");
    let whole = scratch.files("out");
    // The list of what was made is put in place first, and those files next.
    let is_early =
        |file: &&std::path::PathBuf| file.ends_with("made.json") || file.starts_with("dictionaries");
    whole
        .keys()
        .filter(is_early)
        .for_each(|file| scratch.write(&format!("cut/{}", file.display()), &whole[file]));
    scratch.json("study all.toml --out cut");
    assert!(scratch.files("cut") == whole);
}

#[test]
fn a_report_says_what_it_lacks_and_leaves_no_stale_replication() {
    let scratch = Scratch::new();
    let study = "model = 'chat/qwen3'\nreadings = ['plain']\ncorpus.files = ['t.csv']\n";
    // Its prompts would be too short, which is found only after the gate.
    scratch.write("short.txt", "Hm.");
    scratch.write("s.toml", format!("{study}lens.text = ['short.txt']"));
    scratch.refusal("study s.toml --out out");
    assert!(
        scratch
            .read("out/report.html")
            .contains("This report is partial: it lacks the patching and the lens.")
    );
    assert_eq!(
        serde_json::from_str::<Value>(&scratch.read("out/results.json")).unwrap()["pending"],
        json!(["the patching", "the lens"])
    );

    scratch.write("s.toml", format!("{study}replications = [{{ name = 'A' }}, {{ name = 'B' }}]"));
    scratch.json("study s.toml --out out");
    assert!(!scratch.read("out/report.html").contains("is partial"));
    scratch.write("out/replication-2/notes.txt", "Mine.");
    scratch.write("s.toml", study);
    scratch.json("study s.toml --out out");
    assert!(!scratch.path("out/replication-1").exists() && scratch.files("out/replication-2").len() == 1);
}

#[test]
fn a_closed_pipe_stops_no_study_and_an_unwritable_folder_stops_it_at_once() {
    let scratch = Scratch::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut study = scratch.command("study t.csv --model chat/qwen3 --readings plain --out out");
    assert!(study.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
    assert!(scratch.path("out/report.html").is_file());

    for command in ["study t.csv", "dict train --layers 1 --text t.csv"] {
        for out in ["/proc/out", "t.csv/inner/out"] {
            let said = scratch.refusal(&format!("{command} --model chat/gemma3 --out {out}"));
            assert!(said.contains("cannot write in") && !said.contains("Using"), "{said}");
        }
    }
}

#[test]
fn an_interrupted_run_keeps_its_finished_replies() {
    let scratch = Scratch::new();
    scratch.write("p.jsonl", "{\"ids\": [1, 2, 3]}\n".repeat(20_000));
    let mut command =
        scratch.command("generate --model models/qwen3 --prompts p.jsonl --max-tokens 8 --greedy");
    let mut run = Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let (mut replies, mut said) = (BufReader::new(run.0.stdout.take().unwrap()).lines(), String::new());
    let first = replies.next().unwrap().unwrap();
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", run.0.id())]).status().unwrap().success()
    );
    let kept = 1 + replies.filter(|line| *line.as_ref().unwrap() == first).count();
    run.0.stderr.take().unwrap().read_to_string(&mut said).unwrap();
    assert!(said.contains(&format!("interrupted after {kept} of 20000 replies")), "{said}");
    assert_eq!(run.0.wait().unwrap().code(), Some(1));
}

#[test]
fn a_limit_on_tokens_samples_every_file_whatever_their_order() {
    let scratch = Scratch::new();
    scratch.write("a.txt", (0..400).map(|n| format!("Tea number {n} wants milk. ")).collect::<String>());
    scratch.write("b.txt", (0..400).map(|n| format!("青苗之法{n}。\n")).collect::<String>());
    scratch.json("dict train --model chat/qwen3 --layers 1 --text t.csv --features 32 --k 4 --batch 256 --epochs 1 --out d");
    let explained = |files: &str| {
        let found =
            scratch.json(&format!("dict check d/blocks.1 --model chat/qwen3 --tokens 5000 --text {files}"));
        found["explained"].as_f64().unwrap()
    };
    let both = explained("a.txt b.txt");
    assert!(both == explained("b.txt a.txt") && both != explained("a.txt") && both != explained("b.txt"));
}

#[test]
fn a_study_made_in_code_reads_the_training_text_that_its_settings_name() {
    let scratch = Scratch::new();
    scratch.write("prose.txt", "One.\nTwo.\n");
    let mut dictionary = DictionarySettings::default();
    dictionary.train.text = vec![FileSource::Path(scratch.path("prose.txt"))];
    let settings = Settings { dictionary: Some(dictionary), ..Settings::default() };
    let study = Study::new(Corpus::new(vec![Passage::new("a", "Milk?", "No.")]).unwrap(), settings).unwrap();
    assert_eq!(
        Vec::from_iter(study.training_passages().iter().map(|passage| passage.text.as_str())),
        ["One.", "Two."]
    );
    assert_eq!(study.inputs()[0].name, "prose.txt");
}
