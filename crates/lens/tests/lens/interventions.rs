//! Steering, ablating and swapping words.

use dissensus_lens::{Change, Error, Intervention, Reader};
use dissensus_model::{Model, Point, Site};
use tch::Tensor;

use crate::{error, fit, logits, model, prompts, states};

fn changed_states(
    model: &Model,
    reader: &Reader<'_>,
    ids: &[u32],
    intervention: &Intervention,
    layer: usize,
) -> Tensor {
    let site = Site::Block(layer, Point::ResidPost);
    let edits = reader.edits(ids, intervention).unwrap().into_iter();
    let run = edits.fold(model.run(&[ids]).read([site]), |run, (site, edit)| run.edit(site, edit));
    run.forward().unwrap().get(site, 0).unwrap().shallow_clone()
}

#[test]
fn an_ablated_word_keeps_only_its_bias_whatever_the_final_norm() {
    for name in ["gemma3", "qwen3", "gpt2"] {
        let (model, ids) = (model(name), prompts(1).remove(0));
        let lens = fit(&model, &prompts(2));
        let reader = Reader::new(&model, &lens).unwrap();
        let ablation =
            Intervention { change: Change::Ablate { words: vec![5, 6] }, layers: vec![1], positions: None };
        let (clean, changed) = (states(&model, &ids, 1), changed_states(&model, &reader, &ids, &ablation, 1));
        let bias = logits(&reader, 1, &clean.zeros_like());
        let left = |states| {
            (logits(&reader, 1, states) - &bias)
                .slice(0, 1, None, 1)
                .narrow(1, 5, 2)
                .abs()
                .max()
                .double_value(&[])
        };
        assert!(left(&changed) < 1e-4 * left(&clean), "{name}");
        assert!(changed.get(0).equal(&clean.get(0)));
    }
}

#[test]
fn steering_moves_the_state_by_its_stated_length_and_the_word_to_the_top() {
    let (model, ids) = (model("llama3"), prompts(1).remove(0));
    let lens = fit(&model, &prompts(2));
    let reader = Reader::new(&model, &lens).unwrap();
    let steer = Intervention {
        change: Change::Steer { word: 9, strength: 4.0 },
        layers: vec![1],
        positions: Some(vec![-1]),
    };
    let clean = states(&model, &ids, 1);
    let moved =
        (changed_states(&model, &reader, &ids, &steer, 1) - &clean).norm_scalaropt_dim(2.0, [-1], false);
    let median = clean.norm_scalaropt_dim(2.0, [-1], false).median();
    assert!(error(&moved.get(-1), &(median * 4.0)) < 1e-5 && moved.count_nonzero(None).int64_value(&[]) == 1);
    let rank = |intervention| reader.read(&ids, 0, &[9], intervention).unwrap().ranks[[ids.len() - 1, 1, 0]];
    assert!(rank(None) > 0 && rank(Some(&steer)) == 0);
}

#[test]
fn a_swap_over_several_layers_does_not_undo_itself() {
    let (model, ids) = (model("qwen3"), prompts(1).remove(0));
    let lens = fit(&model, &prompts(2));
    let reader = Reader::new(&model, &lens).unwrap();
    let swap = |words, strength, deepest| Intervention {
        change: Change::Swap { words, strength },
        layers: (0..=deepest).collect(),
        positions: None,
    };
    for (deepest, strength) in [(0, 1.0), (1, 1.0), (2, 1.0), (2, 2.0)] {
        let to_coordinates = reader.directions(deepest, &[5, 6]).unwrap().pinverse(1e-9);
        let coordinates = |states: Tensor| states.slice(0, 1, None, 1).matmul(&to_coordinates);
        let clean = coordinates(states(&model, &ids, deepest));
        let changed =
            coordinates(changed_states(&model, &reader, &ids, &swap([5, 6], strength, deepest), deepest));
        assert!(error(&changed, &(&clean + (clean.flip([1]) - &clean) * strength)) < 1e-4);
    }
    assert!(matches!(reader.edits(&ids, &swap([5, 5], 1.0, 0)), Err(Error::ParallelWords { .. })));
    assert!(matches!(reader.edits(&ids, &swap([5, 6], 1.0, 99)), Err(Error::NoSuchLayer { .. })));
}
