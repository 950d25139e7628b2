//! What bf16 keeps in f32.

use dissensus_model::tch::{Kind, Tensor};
use dissensus_model::{Dtype, Edit, HubOptions, Model, Placement, Point, Site};
use dissensus_tensor::has_native_bf16;

use crate::oracle::{checkpoints, tiny};
use crate::{error, fixture, floats, placement};

fn open_in(folder: &str, dtype: Dtype) -> Model {
    Model::open(fixture(folder).to_str().unwrap(), &HubOptions::default(), Placement { dtype, ..placement() })
        .unwrap()
}

#[test]
fn every_site_is_f32_and_near_what_f32_gives() {
    for name in checkpoints() {
        let ((_, frozen, prompt), model) = (tiny(&name), open_in(&format!("models/{name}"), Dtype::Bf16));
        let sites = model.config().sites();
        let trace = model.run(&prompt).read(sites.clone()).forward().unwrap();
        for site in sites {
            let found = trace.get(site, 0).unwrap();
            let error = error(&found.reshape(-1), &frozen.get(&site.to_string()).view(-1));
            assert!(found.kind() == Kind::Float && error < 0.08, "{name} {site}: {error}");
        }
    }
}

#[test]
fn the_residual_stream_carries_what_bf16_would_round_away() {
    let model = open_in("models/qwen3", Dtype::Bf16);
    let (first, last) = (Site::Block(0, Point::ResidPre), Site::Block(2, Point::ResidPost));
    let start = Tensor::arange(24, floats()) * 1e-3 + 100.0;
    let mut run = model.run(&[[5, 8]]).edit(first, Edit::replace(&start));
    for site in
        (0..3).flat_map(|block| [Point::AttnOut, Point::MlpOut].map(|point| Site::Block(block, point)))
    {
        run = run.edit(site, Edit::replace(&Tensor::from(0.001_f32)));
    }
    let added = run.read([last]).forward().unwrap().get(last, 0).unwrap() - start;
    assert!((added - 0.006).abs().max().double_value(&[]) < 1e-4);
}

#[test]
fn the_first_block_is_exact() {
    let sites = [0, 1].map(|block| Site::Block(block, Point::ResidPost));
    let [exact, narrow] = [Dtype::F32, Dtype::Bf16]
        .map(|dtype| open_in("models/llama3", dtype).run(&[[5, 8, 13]]).read(sites).forward().unwrap());
    let [first, second] = sites.map(|site| error(narrow.get(site, 0).unwrap(), exact.get(site, 0).unwrap()));
    assert!(first < 1e-6 && second > 1e-4, "{first} {second}");
}

#[test]
fn the_largest_logits_are_not_rounded() {
    let states = Tensor::arange(24 * 9, floats()).square().sin().view([9, 24]);
    let [exact, narrow] =
        [Dtype::F32, Dtype::Bf16].map(|dtype| open_in("chat/qwen3", dtype).unembed(&states).unwrap());
    let (largest, words) = exact.topk(20, -1, true, true);
    assert!(error(&narrow.gather(1, &words, false), &largest) < 1e-5 && error(&narrow, &exact) > 1e-4);
}

#[test]
fn auto_follows_the_stored_weights_and_the_device() {
    let native = if has_native_bf16(placement().device) { Dtype::Bf16 } else { Dtype::F32 };
    // Its config does not say so.
    assert_eq!(open_in("models/gemma3", Dtype::Auto).placement().dtype, native);
    assert_eq!(open_in("planted", Dtype::Auto).placement().dtype, Dtype::F32);
}

#[test]
fn on_a_cpu_weights_that_are_stored_in_bf16_take_no_more_in_f32() {
    let held = |dtype| {
        let folder = fixture("models/gemma3");
        let model = Model::open(
            folder.to_str().unwrap(),
            &HubOptions::default(),
            Placement { dtype, ..Placement::CPU },
        );
        model.unwrap().memory_needs(0)
    };
    let [wide, narrow] = [Dtype::F32, Dtype::Bf16].map(held);
    assert_eq!(wide.resident - wide.streamed, narrow.resident - narrow.streamed);
}
