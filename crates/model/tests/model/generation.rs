//! Generation with a cache equals whole passes.

use dissensus_model::tch::Tensor;
use dissensus_model::{Edit, Family, Point, Sampling, Site};
use dissensus_tensor::to_vec;

use crate::{error, floats, next_logits, random};

const PROMPTS: [&[u32]; 3] = [&[3, 1, 4, 1, 5, 9, 2, 6, 5, 3], &[7], &[3, 1, 4]];

#[test]
fn greedy_tokens_are_those_of_whole_passes_past_the_window() {
    for family in Family::ALL {
        let model = random(family, 2);
        let generated = model.generate(&PROMPTS, Sampling::greedy(14), |_| false).unwrap();
        assert_eq!(generated.len(), PROMPTS.len());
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
    let model = random(Family::Gemma3, 2);
    let sampling = Sampling::drawn(30, 5);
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
    let model = random(Family::Qwen3, 2);
    let drawn = model
        .generate(&[[7]; 4_000], Sampling { temperature: 0.5, ..Sampling::drawn(1, 0) }, |_| false)
        .unwrap()
        .concat();
    for (id, p) in (0..).zip(to_vec(&(next_logits(&model, &[7]) / 0.5).softmax(0, None)).unwrap()) {
        let share = drawn.iter().filter(|&&token| token == id).count() as f32 / 4_000.0;
        assert!((share - p).abs() < 4.5 * (p / 4_000.0).sqrt() + 1e-3, "token {id}: {share} against {p}");
    }
}

#[test]
fn top_k_and_top_p_keep_just_the_tokens_that_they_should() {
    let model = random(Family::Qwen3, 2);
    let (shares, tokens) = next_logits(&model, &[7]).softmax(0, None).topk(6, 0, true, true);
    let (shares, tokens) = (to_vec(&shares).unwrap(), Vec::<i64>::try_from(tokens).unwrap());
    // Just over what the first two hold among the six, so that the third is needed and the fourth is not.
    let top_p = f64::from((shares[0] + shares[1]) / shares.iter().sum::<f32>()) + 1e-3;
    for (top_p, kept) in [(1.0, 6), (top_p, 3), (1e-9, 1)] {
        let drawn = model
            .generate(&[[7]; 2_000], Sampling { top_k: 6, top_p, ..Sampling::drawn(1, 0) }, |_| false)
            .unwrap()
            .concat();
        for (&token, share) in tokens.iter().zip(&shares).take(kept) {
            let found = drawn.iter().filter(|&&id| i64::from(id) == token).count() as f32 / 2_000.0;
            assert!((found - share / shares[..kept].iter().sum::<f32>()).abs() < 0.04);
        }
        assert!(drawn.iter().all(|&id| tokens[..kept].contains(&id.into())));
    }
    assert!(model.generate(&[[7]], Sampling { top_p: 0.0, ..Sampling::greedy(1) }, |_| false).is_err());
}

#[test]
fn cached_states_are_those_of_a_whole_pass_with_the_same_edits() {
    for (family, is_deep) in Family::ALL.into_iter().zip([true, false].into_iter().cycle()) {
        let model = random(family, 2);
        let last =
            if is_deep { Site::Logits } else { Site::Block(model.config().blocks() - 1, Point::ResidPre) };
        let (site, push) =
            (Site::Block(0, Point::ResidPost), Tensor::arange(model.config().width() as i64, floats()).sin());
        let edits = |prompt| {
            [
                (site, Edit::add(&push).at([0, 12]).in_prompt(prompt)),
                (Site::Block(1, Point::MlpOut), Edit::project_out(&push)),
            ]
        };
        let mut generation = model
            .generation(&PROMPTS, Sampling::drawn(14, 1))
            .unwrap()
            .read([Site::Embed, site, last])
            .unwrap();
        for (site, edit) in edits(2) {
            generation = generation.edit(site, edit).unwrap();
        }
        let (mut ids, mut states) = (PROMPTS[2].to_vec(), Vec::new());
        while let Some(steps) = generation.step().unwrap() {
            for step in steps.into_iter().filter(|step| step.prompt == 2) {
                assert_eq!(step.consumed.end, ids.len());
                ids.extend(step.next);
                states.push(step.states);
            }
        }
        let run = edits(0).into_iter().fold(model.run(&[&ids]), |run, (site, edit)| run.edit(site, edit));
        let whole = run.read([Site::Embed, site, last]).forward().unwrap();
        for site in [Site::Embed, site, last] {
            let cached = Tensor::cat(&states.iter().map(|step| &step[&site]).collect::<Vec<_>>(), 0);
            assert!(
                ids.len() == 17 && error(&cached, whole.get(site, 0).unwrap()) < 1e-4,
                "{family:?} {site}"
            );
        }
        assert!(
            model
                .generation(&PROMPTS, Sampling::greedy(2))
                .unwrap()
                .edit(site, Edit::add(&push).at([3]))
                .is_err()
        );
    }
}
