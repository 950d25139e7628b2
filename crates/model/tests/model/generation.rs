//! Generation with a cache equals whole passes.

use dissensus_model::{Config, Family, Model, Placement, Sampling, Site};
use dissensus_tensor::to_vec;

const PROMPTS: [&[u32]; 3] = [&[3, 1, 4, 1, 5, 9, 2, 6, 5, 3], &[7], &[3, 1, 4]];

fn next_logits(model: &Model, ids: &[u32]) -> dissensus_model::tch::Tensor {
    model.run(&[ids]).read([Site::Logits]).forward().unwrap().get(Site::Logits, 0).unwrap().get(-1)
}

#[test]
fn greedy_tokens_are_those_of_whole_passes_past_the_window() {
    for family in Family::ALL {
        let model = Model::random(Config::tiny(family), 2, Placement::CPU);
        let generated = model
            .generate(&PROMPTS, Sampling { max_tokens: 14, temperature: 0.0, seed: 0 }, |_| false)
            .unwrap();
        for (prompt, generated) in PROMPTS.into_iter().zip(generated) {
            let mut ids = prompt.to_vec();
            (0..14)
                .for_each(|_| ids.push(next_logits(&model, &ids).argmax(0, false).int64_value(&[]) as u32));
            assert_eq!(generated, ids[prompt.len()..], "{family:?}");
        }
    }
}

#[test]
fn a_prompt_s_draws_depend_on_neither_its_batch_nor_when_others_stop() {
    let model = Model::random(Config::tiny(Family::Gemma3), 2, Placement::CPU);
    let sampling = Sampling { max_tokens: 30, temperature: 1.0, seed: 5 };
    let whole = model.generate(&PROMPTS, sampling, |_| false).unwrap();
    assert_eq!(model.generate(&PROMPTS[..1], sampling, |_| false).unwrap()[0], whole[0]);
    assert_ne!(model.generate(&PROMPTS, Sampling { seed: 6, ..sampling }, |_| false).unwrap(), whole);
    let until_stop = |ids: &Vec<u32>| ids.iter().copied().take_while(|id| id % 8 != 0).collect::<Vec<_>>();
    assert_eq!(
        model.generate(&PROMPTS, sampling, |id| id % 8 == 0).unwrap(),
        whole.iter().map(until_stop).collect::<Vec<_>>()
    );
}

#[test]
fn samples_follow_the_model_s_distribution() {
    let model = Model::random(Config::tiny(Family::Qwen3), 2, Placement::CPU);
    let drawn = model
        .generate(&[[7]; 4_000], Sampling { max_tokens: 1, temperature: 0.5, seed: 0 }, |_| false)
        .unwrap()
        .concat();
    for (id, p) in (0..).zip(to_vec(&(next_logits(&model, &[7]) / 0.5).softmax(0, None)).unwrap()) {
        let share = drawn.iter().filter(|&&token| token == id).count() as f32 / 4_000.0;
        assert!((share - p).abs() < 4.5 * (p / 4_000.0).sqrt() + 1e-3, "token {id}: {share} against {p}");
    }
}
