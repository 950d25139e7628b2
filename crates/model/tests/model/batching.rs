//! A prompt gives the same states alone, in any batch, and through a shared prefix.

use std::collections::HashMap;

use dissensus_model::tch::Tensor;
use dissensus_model::{Error, Family, Model, Point, Pool, Probe, Site};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::{error, random};

fn assert_capture_equals_runs_alone(model: &Model, probes: &[Probe<'_>]) {
    let mut captured = HashMap::new();
    let keep = model.capture(probes, |rows| {
        assert!(captured.insert((rows.probe, rows.site), Tensor::from_slice(rows.values)).is_none());
        Ok::<_, Error>(())
    });
    keep.unwrap();
    let prompts: Vec<&[u32]> = probes.iter().map(|probe| probe.ids).collect();
    let together =
        model.run(&prompts).read(probes.iter().flat_map(|probe| probe.sites).copied()).forward().unwrap();
    for (index, probe) in probes.iter().enumerate() {
        let alone = model.run(&[probe.ids]).read(probe.sites.iter().copied()).forward().unwrap();
        for &site in probe.sites {
            let states = alone.get(site, 0).unwrap();
            assert!(error(together.get(site, index).unwrap(), states) < 1e-4, "{site} in a batch");
            let rows = |positions: &[usize]| {
                Tensor::stack(&positions.iter().map(|&at| states.get(at as i64)).collect::<Vec<_>>(), 0)
            };
            let expected = match &probe.pool {
                Pool::Each(positions) => rows(positions),
                Pool::Mean(positions) => rows(positions).mean_dim(0, true, None),
            };
            assert!(error(&captured[&(index, site)].view_as(&expected), &expected) < 1e-4, "{site} captured");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn with_any_prefixes_pools_sites_and_batch_size(
        family in select(&Family::ALL[..]),
        batch_tokens in 1..150_usize,
        recipes in prop::collection::vec(
            (any::<[Index; 2]>(), prop::collection::vec(0..3_u32, 0..20), any::<bool>(), prop::collection::vec(any::<Index>(), 1..5)),
            1..9,
        ),
        sites in prop::collection::vec(prop::collection::btree_set(select(Site::all(3)), 1..4), 8),
    ) {
        // Each prompt is part of an earlier one, continued.
        let mut prompts = vec![vec![5]];
        for ([parent, cut], tail, ..) in &recipes {
            let parent = parent.get(&prompts);
            prompts.push([&parent[..=cut.index(parent.len())], tail].concat());
        }
        let rowed = |site: Site| if site.is_pattern() { Site::Logits } else { site };
        let sites: Vec<Vec<Site>> = sites.into_iter().map(|sites| {
            sites.into_iter().map(rowed).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
        }).collect();
        let probes: Vec<Probe<'_>> = prompts[1..].iter().zip(&recipes).zip(&sites).map(|((ids, (.., mean, at)), sites)| {
            let positions = at.iter().map(|at| at.index(ids.len())).collect();
            Probe { ids, sites, pool: if *mean { Pool::Mean(positions) } else { Pool::Each(positions) } }
        }).collect();
        let model = random(family, 0).with_batch_tokens(batch_tokens);
        assert_capture_equals_runs_alone(&model, &probes);
    }
}

#[test]
fn long_prompts_cut_into_spans_equal_plain_attention() {
    let long: Vec<u32> = (0..700).map(|position| position * position % 89).collect();
    let branch = [&long[..300], &[1, 2, 3]].concat();
    let sites = [Site::Block(2, Point::ResidPost)];
    for family in Family::ALL {
        let model = random(family, 0);
        let fused = model.run(&[&long]).read(sites).forward().unwrap();
        let plain = model.run(&[&long]).read(Site::all(3)).forward().unwrap();
        assert!(error(fused.get(sites[0], 0).unwrap(), plain.get(sites[0], 0).unwrap()) < 1e-4, "{family:?}");
        let probes = [&long, &branch].map(|ids| Probe { ids, sites: &sites, pool: Pool::last(ids) });
        assert_capture_equals_runs_alone(&model, &probes);
        assert_eq!(model.tokens_computed(&probes).unwrap(), 703);
    }
}
