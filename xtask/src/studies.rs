//! The studies whose figures are in the docs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::shell::{Run, command, scratch};
use crate::tasks::build;

/// Runs a study into the folder `name` of the target folder.
pub(crate) fn run(settings: &str, name: &str, data: Option<&Path>, flags: &[&OsStr]) -> Result {
    let mut study = command(build()?);
    study.args(["study", settings, "--out"]).arg(scratch(name)?).args(flags);
    study.args(data.iter().flat_map(|data| [Path::new("--data"), data])).run()
}

/// The study; then a judge's names for its features and the report again with those; then the control.
pub(crate) fn argkp(data: Option<&Path>) -> Result {
    let (settings, name, names) = ("fixtures/argkp/study.toml", "argkp", scratch("argkp-names.csv")?);
    run(settings, name, data, &[])?;
    // The table has its header alone if no feature survived.
    if std::fs::read_to_string(scratch(name)?.join("feature_examples.csv"))?.lines().count() > 1 {
        let mut judge = command(build()?);
        judge.args(
            "judge --name --overwrite --allow-failures --model HuggingFaceTB/SmolLM3-3B --features"
                .split(' '),
        );
        judge.arg(scratch(name)?).arg("--out").arg(&names).run()?;
        run(settings, name, data, &["--names".as_ref(), names.as_ref()])?;
    }
    run(settings, "argkp-shuffled", data, &["--shuffle-stances".as_ref()])
}

/// A proposal from the essays as they lie, and its two studies, with no review between.
pub(crate) fn federalist(data: Option<&Path>) -> Result {
    let essays = data.map_or_else(federalist_essays, |data| Ok(data.join("federalist")))?;
    let (binary, folder) = (build()?, scratch("federalist")?);
    let (study, authors) =
        (folder.join("study.toml"), ["--author=Publius=papers/", "--author=Brutus=antifederalist/brutus"]);
    command(&binary).arg("propose").arg(essays).args(authors).arg("--out").arg(&folder).run()?;
    command(&binary).args(["corpus", "check"]).arg(&study).run()?;
    command(&binary).arg("study").arg(&study).arg("--out").arg(folder.join("report")).run()?;
    // The model that gave the sides reads better, and can describe positions though it cannot test them.
    let described = "--model HuggingFaceTB/SmolLM3-3B --readings forced --gate-only --out".split(' ');
    command(&binary).arg("study").arg(study).args(described).arg(folder.join("described")).run()
}

/// Git checks every file against the commit's hash.
fn federalist_essays() -> Result<PathBuf> {
    const REPOSITORY: &str = "https://github.com/vwalke/federalist-papers-reader";
    const COMMIT: &str = "daa7c96aa7c95cca208c029c8bec8a79fba5d1b6";
    let folder = scratch("federalist-essays")?;
    let essays = folder.join("src/content");
    if !essays.exists() {
        std::fs::create_dir_all(&folder)?;
        let checkout = format!("checkout --quiet {COMMIT} -- src/content/papers src/content/antifederalist");
        for step in ["init --quiet", &format!("fetch --quiet --depth 1 {REPOSITORY} {COMMIT}"), &checkout] {
            command("git").current_dir(&folder).args(step.split(' ')).run()?;
        }
    }
    Ok(essays)
}

/// In the precision that the models were published in, and their lenses fitted in.
pub(crate) fn song_full(data: Option<&Path>) -> Result {
    let (settings, name, dtype) = ("fixtures/song/full.toml", "song-full", "--dtype=bf16".as_ref());
    run(settings, name, data, &[dtype, "--dry-run".as_ref()])?;
    run(settings, name, data, &[dtype])
}

/// Relations among learned latents and among a dictionary's features on WikiText, each tested and shown.
pub(crate) fn relations(data: Option<&Path>) -> Result {
    let text = data.ok_or("this needs --data, for the text")?.join("text/wikitext-2.jsonl");
    let (binary, folder) = (build()?, scratch("causal")?);
    std::fs::create_dir_all(&folder)?;
    let run = |arguments: &str| {
        let shared = "--model HuggingFaceTB/SmolLM2-135M-Instruct --dtype f32 --tokens 120000 --text";
        command(&binary)
            .current_dir(&folder)
            .args(arguments.split(' ').chain(shared.split(' ')))
            .arg(&text)
            .run()
    };
    run("dict train --layers 8 --target resid_post --features 1024 --k 16 --batch 1024 --out dictionary")?;
    for (name, subject, dictionary) in [
        ("latents", "--site blocks.8.hook_resid_post", ""),
        ("features", "--dict dictionary/blocks.8", " --dict dictionary/blocks.8"),
    ] {
        run(&format!("causal fit {subject} --lags 3 --out {name}.safetensors"))?;
        run(&format!("causal test {name}.safetensors{dictionary} --relations 30 --out {name}.html"))?;
    }
    println!("The pages are in {}", folder.display());
    Ok(())
}

/// A page of a real model as it thinks; and the toy, with a page of it in which every token is described.
pub(crate) fn two_views() -> Result {
    const PROMPT: &str = "Story: Mara puts the key in the drawer. Omar puts the cup in the basket. Mara moves the key to the pocket. Where is the key?";
    const COPPER_KEY: &str = "Mara puts a copper key in a kitchen drawer. Later she moves it to her coat pocket, and hangs \
        the coat by the door. Where is the key now?";
    let (binary, folder) = (build()?, scratch("two-views")?);
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    std::fs::create_dir_all(&folder)?;
    let run = |arguments: &str, last: &[&str]| {
        command(&binary).current_dir(&folder).args(arguments.split(' ')).args(last).run()
    };
    let real = "think --model HuggingFaceTB/SmolLM3-3B --max-tokens 1500 --pin pocket,drawer,banana,garden";
    run(&format!("{real} --out key.json --out key.html --prompt"), &[COPPER_KEY])?;
    println!("SmolLM3-3B's page is {}", folder.join("key.html").display());
    let start = std::time::Instant::now();
    run("nla train --toy --out .", &[])?;
    println!("Training and testing the toy took {:.0} s", start.elapsed().as_secs_f64());
    run(
        "think --model toy-target --pair toy-pair --describe 100 --out toy.json --out toy.html --prompt",
        &[PROMPT],
    )?;
    println!("The toy's page is {}", folder.join("toy.html").display());
    Ok(())
}
