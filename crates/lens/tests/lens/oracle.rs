//! Against frozen values from the Python libraries.

#![allow(clippy::print_stdout, reason = "the figures go into the docs")]

use std::collections::HashMap;

use dissensus_lens::{Fit, Reader};
use dissensus_model::{Config, Dtype, Family, HubOptions, Model, Placement, Rules};
use tch::Tensor;

use crate::{error, fit, fixture, logits, matrix, model, placement, prompts, states};

fn expected(file: &str) -> HashMap<String, Tensor> {
    Tensor::read_safetensors(fixture(file)).unwrap().into_iter().collect()
}

fn ids(tensor: &Tensor) -> Vec<u32> {
    Vec::<i64>::try_from(tensor.reshape([-1])).unwrap().into_iter().map(|id| id as u32).collect()
}

#[test]
fn every_family_matches_a_brute_force_jacobian() {
    let mut families = Vec::new();
    for entry in std::fs::read_dir(fixture("models")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let (model, expected) = (model(&name), expected(&format!("lenses/brute/{name}.safetensors")));
        let prompts = [ids(&expected["ids.0"]), ids(&expected["ids.1"])];
        let lens = fit(&model, &prompts);
        assert_eq!(lens.card().layers, Vec::from_iter(0..model.config().blocks() - 1));
        let reader = Reader::new(&model, &lens).unwrap();
        let early = Fit { target: Some(1), ..Fit::default() }.run(&model, &prompts, None, |_| {}).unwrap();
        let mut errors = vec![error(&matrix(&early, 0), &expected["early.J.0"])];
        let ruled =
            Fit { rules: Rules::RLens, ..Fit::default() }.run(&model, &prompts, None, |_| {}).unwrap();
        errors.push(error(&matrix(&ruled, 0), &expected["r_lens.J.0"]));
        assert!(error(&expected["r_lens.J.0"], &expected["J.0"]) > 0.01, "{name}: the rules change nothing");
        for &layer in &lens.card().layers {
            let last = states(&model, &prompts[0], layer).narrow(0, -4, 4);
            errors.push(error(&matrix(&lens, layer), &expected[&format!("J.{layer}")]));
            errors.push(error(&logits(&reader, layer, &last), &expected[&format!("logits.{layer}")]));
        }
        // This checkpoint is ill-conditioned: Transformers in f32 is itself 8e-5 from the same brute force.
        let limit = if name == "qwen3_5" { 3e-4 } else { 1e-4 };
        assert!(errors.iter().all(|&error| error < limit), "{name}: {errors:?}");
        println!("{name}: {:.1e}", errors.iter().copied().fold(0.0, f64::max));
        families.push(model.config().family());
    }
    assert!(Family::ALL.iter().all(|family| families.contains(&Some(*family))));
}

#[test]
fn a_fit_in_bf16_is_near_that_in_f32() {
    for family in Family::ALL {
        let [exact, narrow] = [Dtype::F32, Dtype::Bf16].map(|dtype| {
            let model = Model::random(Config::tiny(family), 0, Placement { dtype, ..placement() });
            matrix(&fit(&model, &prompts(1)), 0)
        });
        let error = error(&narrow, &exact);
        // Rounding may send a token to another expert, and norms of small gated products magnify it.
        let is_rough =
            matches!(family, Family::Qwen3Moe | Family::Qwen35 | Family::Qwen35Moe | Family::Gemma4);
        println!("{family:?} in bf16: {error:.3}");
        assert!(error > 0.0 && error < if is_rough { 0.1 } else { 0.03 }, "{family:?}: {error}");
    }
}

#[test]
#[ignore = "downloads SmolLM2-135M-Instruct"]
fn real_smollm2_matches_transformer_lens() {
    let model =
        Model::open("HuggingFaceTB/SmolLM2-135M-Instruct", &HubOptions::default(), placement()).unwrap();
    let (expected, layers) = (expected("real/smollm2_lens.safetensors"), vec![26, 27, 28]);
    let prompt = ids(&expected["ids"]);
    let lens =
        Fit { layers: Some(layers.clone()), ..Fit::default() }.run(&model, &[&prompt], None, |_| {}).unwrap();
    let readout = Reader::new(&model, &lens).unwrap().read(&prompt, 10, &[], None).unwrap();
    for (index, layer) in layers.into_iter().enumerate() {
        let probed = expected["probes"].matmul(&matrix(&lens, layer).tr());
        let error = error(&probed, &expected[&format!("probed.{layer}")]);
        let top = readout.top.index_axis(ndarray::Axis(1), index);
        let same = top.iter().zip(ids(&expected[&format!("top.{layer}")])).filter(|(a, b)| *a == b).count();
        println!("block {layer}: error {error:.1e}, {same} of {} top words in the same place", top.len());
        // Near ties may change places.
        assert!(error < 1e-4 && same * 100 >= top.len() * 98);
    }
}
