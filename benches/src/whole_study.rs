//! The bundled study by the command, beside a Python script that makes only its passes of the model.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use anyhow::{Result, ensure};
use dissensus::ModelSource;
use dissensus::model::Dtype;
use dissensus::store::{Cache, Observer, Progress};
use dissensus::study::{
    Input, Leanings, LensSample, ModelCard, Patch, Readout, Settings, SourceError, StateSource, Study,
};
use ndarray::Array2;
use serde_json::{Value, json};

use crate::{Peers, in_checkout, number, open, process};

const MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// Notes what a study asks of its model.
struct Recorder<'a> {
    source: ModelSource<'a>,
    inputs: RefCell<Vec<Value>>,
    patched: RefCell<Vec<Value>>,
    lens_prompts: Cell<usize>,
}

impl StateSource for Recorder<'_> {
    fn describe(&self) -> Result<ModelCard, SourceError> {
        self.source.describe()
    }

    fn read(&self, inputs: &[Input<'_>], layers: &[usize]) -> Result<Vec<Readout>, SourceError> {
        self.inputs
            .borrow_mut()
            .extend(inputs.iter().map(|input| json!({"input": input, "last": layers.last()})));
        self.source.read(inputs, layers)
    }

    fn patch(&self, input: &Input<'_>, patches: &[Patch]) -> Result<Option<Array2<f32>>, SourceError> {
        let layers: Vec<usize> = patches.iter().map(|patch| patch.layer).collect();
        self.patched.borrow_mut().push(json!({"input": input, "layers": layers}));
        self.source.patch(input, patches)
    }

    fn leanings(
        &self,
        sample: &LensSample<'_>,
        _: &[Input<'_>; 2],
        _: &[[Vec<String>; 2]],
        _: &mut dyn Observer,
    ) -> Result<Option<[Leanings; 2]>, SourceError> {
        self.lens_prompts.set(sample.prompts);
        Ok(None)
    }
}

pub(crate) fn run(peers: &Peers) -> Result<()> {
    let (folder, start) = (tempfile::tempdir_in(&peers.folder)?, Instant::now());
    process::ask(folder.path(), &format!("demo --model {MODEL}"))?;
    let ours = start.elapsed().as_secs_f64();

    let (model, cache) = (open(MODEL, Dtype::Auto)?, Cache::at(folder.path().join("recorded")));
    let study =
        Study::load(Settings::read(&in_checkout("crates/cli/assets/demo/study.toml"))?, None, &cache)?;
    let recorder = Recorder {
        source: ModelSource::new(&model)?,
        inputs: RefCell::default(),
        patched: RefCell::default(),
        lens_prompts: Cell::new(0),
    };
    let gate = study.run_gate(&recorder, &cache, |_: &Progress<'_>| {})?;
    drop(study.follow_axis(&gate, &recorder, &cache, |_: &Progress<'_>| {})?);
    let (inputs, patched) = (recorder.inputs.take(), recorder.patched.take());
    ensure!(!inputs.is_empty(), "the study read nothing");

    let file = folder.path().join("work.json");
    let dtype = if model.placement().dtype == Dtype::F32 { "float32" } else { "bfloat16" };
    std::fs::write(
        &file,
        json!({"model": MODEL, "dtype": dtype, "inputs": inputs, "patched": patched, "lens_prompts": recorder.lens_prompts.get()}).to_string(),
    )?;
    let theirs = number(&peers.ask("study.py", &file, &[])?, "seconds")?;
    println!(
        "\nThe bundled study on {MODEL} in {}, with {} inputs and {} patched passages: {ours:.0} s; \
         Transformers {theirs:.0} s for the passes of the model alone: at least {:.2} times",
        model.placement().dtype,
        inputs.len(),
        patched.len(),
        theirs / ours
    );
    Ok(())
}
