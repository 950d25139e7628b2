//! Each fused step against the same arithmetic written out in libtorch's plain operations, in f64.
#![allow(clippy::unwrap_used, reason = "tests")]

#[path = "support/place.rs"]
mod place;

use dissensus_tensor::tch::{Kind, Tensor};
use dissensus_tensor::{
    Gate, PackedAttention, Scoring, Span, count_above, gated, indices, linear, rms_norm, rotate,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Values of both signs with no pattern to speak of, which bf16 holds exactly.
fn numbers(shape: &[i64], rate: f64, kind: Kind) -> Tensor {
    let count = shape.iter().product::<i64>();
    let waves = (Tensor::arange(count, (Kind::Double, place::device())).square() * rate + 1.0).sin();
    waves.view(shape).to_kind(Kind::BFloat16).to_kind(kind)
}

fn exact(x: &Tensor) -> Tensor {
    x.to_kind(Kind::Double)
}

#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor, kind: Kind) {
    assert_eq!((found.kind(), found.size()), (kind, expected.size()));
    let error = ((exact(found) - expected).abs().max() / expected.abs().max()).double_value(&[]);
    assert!(error < if kind == Kind::Float { 2e-5 } else { 1.2e-2 }, "{error}");
}

fn kind() -> impl Strategy<Value = Kind> {
    prop_oneof![Just(Kind::Float), Just(Kind::BFloat16)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn ranks_count_the_values_above_each_mark_and_not_those_that_tie(
        rows in 1..6_i64,
        width in 1..3_000_i64,
        marks in 0..70_i64,
        // In f64 it takes the route that a GPU does.
        kind in prop_oneof![kind(), Just(Kind::Double)],
    ) {
        let (x, marks) = (numbers(&[rows, width], 0.37, kind), numbers(&[rows, marks], 0.11, kind));
        let expected = x.unsqueeze(1).gt_tensor(&marks.unsqueeze(2)).sum_dim_intlist(2, false, Kind::Int64);
        assert!(count_above(&x, &marks).unwrap().equal(&expected));
    }

    #[test]
    fn the_product_of_any_rows_in_any_precisions(
        rows in prop_oneof![1..20_i64, 60..70_i64],
        outputs in 1..1_200_i64,
        inputs in prop_oneof![(1..30_i64).prop_map(|loads| 32 * loads), 1..100_i64],
        kinds in prop_oneof![kind().prop_map(|kind| [kind; 2]), Just([Kind::Float, Kind::BFloat16])],
    ) {
        // An `x` in f32 has more digits than bf16, which must not be lost.
        let x = (numbers(&[rows, inputs], 0.37, Kind::Float) / 3.0).to_kind(kinds[0]);
        let (weight, bias) = (numbers(&[outputs, inputs], 0.11, kinds[1]), numbers(&[outputs], 0.7, kinds[0]));
        let expected = exact(&x).matmul(&exact(&weight).tr()) + exact(&bias);
        assert_near(&linear(&x, &weight, Some(&bias)).unwrap(), &expected, kinds[0]);
    }

    #[test]
    fn norms_turns_and_gates(rows in 1..300_i64, heads in 1..4_i64, half in 1..40_i64, rest in 0..3_i64, from in kind(), to in kind()) {
        let shape = [rows, heads, 2 * half + 8 * rest];
        let (x, gain) = (numbers(&shape, 0.37, from) * 8.0, numbers(&shape[2..], 0.5, Kind::Float));
        let size = (exact(&x).square().mean_dim(-1, true, None) + 0.01).sqrt();
        assert_near(&rms_norm(&x, &gain, 0.01, to).unwrap(), &(exact(&x) / size * &gain), to);

        let [cos, sin] = [0.3, 0.9].map(|rate| numbers(&[rows, 1, 2 * half], rate, Kind::Float));
        let start = exact(&x).narrow(2, 0, 2 * half);
        let turned = [&start * &cos + start.roll([half], [2]) * &sin, exact(&x).slice(2, 2 * half, None, 1)];
        assert_near(&rotate(&x, [&cos, &sin], to).unwrap(), &Tensor::cat(&turned, 2), to);

        let other = numbers(&shape, 0.21, from);
        for (gate, activated) in [(Gate::Silu, exact(&x).silu()), (Gate::GeluTanh, exact(&x).gelu("tanh"))] {
            assert_near(&gated(gate, x.copy(), &other).unwrap(), &(activated * &other), from);
        }
    }

    #[test]
    fn attention_over_shared_rows_is_each_prompts_own(
        prompts in prop::collection::vec((0.0..=1.0_f64, 1..150_usize, 1..4_usize), 1..4),
        (kv_heads, group, width) in (1..3_i64, 1..6_i64, prop_oneof![Just(6_i64), Just(16), Just(64)]),
        window in prop::option::of(1..100_usize),
        cap in prop::option::weighted(0.2, Just(2.0)),
        kind in kind(),
    ) {
        // Each prompt begins with a share of the last, and asks at some of its own positions.
        let (mut spans, mut rows) = (Vec::<Span>::new(), 0);
        for (share, own, step) in prompts {
            let shared = spans.last().map_or(&[][..], |last| &last.path[..(last.path.len() as f64 * share) as usize]);
            let path: Vec<usize> = shared.iter().copied().chain(rows..rows + own).collect();
            spans.push(Span { positions: (shared.len()..path.len()).step_by(step).collect(), path });
            rows += own;
        }
        let asking: Vec<i64> = spans.iter().map(|span| span.positions.len() as i64).collect();
        let queries = numbers(&[asking.iter().sum(), kv_heads * group, width], 0.37, kind);
        let [keys, values] = [0.11, 0.53].map(|rate| numbers(&[rows as i64, kv_heads, width], rate, kind));

        let of_prompt = |(span, queries): (&Span, Tensor)| {
            let list = |values: &[usize]| indices(values.iter().copied(), place::device()).unwrap();
            let own = |all: &Tensor| exact(all).index_select(0, &list(&span.path)).repeat_interleave_self_int(group, 1, None);
            let scores = Tensor::einsum("qhd,khd->hqk", &[exact(&queries), own(&keys)], None::<i64>) * 0.7;
            let scores = cap.map_or(scores.copy(), |cap| (scores / cap).tanh() * cap);
            let back = list(&span.positions).unsqueeze(1) - list(&Vec::from_iter(0..span.path.len()));
            let hidden = back.lt(0).logical_or(&back.ge(window.unwrap_or(rows) as i64));
            let pattern = scores.masked_fill(&hidden, f64::NEG_INFINITY).softmax(-1, None);
            Tensor::einsum("hqk,khd->qhd", &[pattern, own(&values)], None::<i64>)
        };
        let expected: Vec<Tensor> = spans.iter().zip(queries.split_with_sizes(&asking, 0)).map(of_prompt).collect();
        let found = PackedAttention::new(spans).attend([&queries, &keys, &values], Scoring { scale: 0.7, window, cap });
        match found.unwrap() {
            Some(found) => assert_near(&found, &Tensor::cat(&expected, 0), kind),
            // Only these have no fused kernel: a GPU's are narrower, and a matrix unit is left its bf16.
            None if place::device().is_cuda() => assert!(kind == Kind::Float || cap.is_some() || width == 6),
            None => assert_eq!(kind, Kind::BFloat16),
        }
    }
}

#[test]
fn a_value_that_is_not_finite_spoils_what_reads_it_and_nothing_else() {
    let [queries, keys, values] = [0.37, 0.11, 0.53].map(|rate| numbers(&[70, 1, 16], rate, Kind::BFloat16));
    drop(keys.get(68).fill_(f64::NAN));
    let all = Vec::from_iter(0..70);
    let attention = PackedAttention::new(vec![Span { path: all.clone(), positions: all }]);
    let inputs = [&queries, &keys, &values]
        .map(|x| if x.device().is_cuda() { x.copy() } else { x.to_kind(Kind::Float) });
    let found = attention
        .attend(inputs.each_ref(), Scoring { scale: 1.0, window: None, cap: None })
        .unwrap()
        .unwrap();
    assert_eq!(found.isnan().sum(None).int64_value(&[]), 2 * 16);
    assert_eq!(gated(Gate::Silu, keys, &values).unwrap().isnan().sum(None).int64_value(&[]), 16);
}

#[test]
fn gradients_flow_through_narrow_weights() {
    let (x, weight) = (
        numbers(&[3, 64], 0.37, Kind::Float).set_requires_grad(true),
        numbers(&[5, 64], 0.11, Kind::BFloat16),
    );
    linear(&x, &weight, None).unwrap().sum(None).backward();
    assert_near(
        &x.grad(),
        &exact(&weight).sum_dim_intlist(0, true, None).expand([3, -1], false),
        Kind::Float,
    );
}
