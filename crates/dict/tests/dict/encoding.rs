//! Blocked, sparse encoding equals the dense formula, across the edges of blocks and groups.

use dissensus_dict::{Dictionary, Error, Features, Parameters, SparseCoder, Sparsity};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tch::Tensor;

use crate::{close, dense, noise};

/// Multiples of a small power of two, so that sums are exact and values meet their thresholds exactly.
fn grid(shape: &[i64], seed: u64) -> Tensor {
    (noise(shape, seed) * 8.0).round() / 8.0
}

fn parameters(features: i64, sparsity: Sparsity, draw: fn(&[i64], u64) -> Tensor) -> Parameters {
    Parameters {
        encoder: draw(&[features, 6], 1),
        encoder_bias: draw(&[features], 2),
        decoder: draw(&[features, 5], 3),
        decoder_bias: draw(&[5], 4),
        sparsity,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_shape(rows in select(&[1, 70, 2_050][..]), features in select(&[1, 17, 96, 2_053, 8_200][..]), k in 0..200_i64, seed: u64) {
        let (k, threshold) = (k.min(features), grid(&[features], 5) * 2.0 + 1.5);
        let draw = if k % 2 == 0 { grid } else { noise };
        let sparsity = if k % 2 == 0 { Sparsity::JumpRelu(threshold.copy()) } else { Sparsity::TopK(k as usize) };
        let (weights, x) = (parameters(features, sparsity, draw), draw(&[rows, 6], seed));
        let pre = x.matmul(&weights.encoder.tr()) + &weights.encoder_bias;
        let bar = if k % 2 == 0 { threshold } else { pre.topk(k, 1, true, true).0.narrow(1, k - 1, 1) };
        let expected = pre.relu() * if k % 2 == 0 { pre.gt_tensor(&bar) } else { pre.ge_tensor(&bar) };
        let (decoder, bias) = (weights.decoder.copy(), weights.decoder_bias.copy());

        let dictionary = Dictionary::new(weights).unwrap();
        let features = dictionary.encode(&x).unwrap();
        let found = dense(&features, dictionary.card.features);
        // Rounding may decide a near tie for the last place either way.
        let decided = if k % 2 == 0 { pre.ones_like() } else { (&pre - &bar).abs().gt(1e-5).to_kind(pre.kind()) };
        prop_assert!(close(&(&found * &decided), &(expected * &decided)));
        prop_assert!(k % 2 == 0 || found.ne(0.0).sum_dim_intlist(1, false, None).max().int64_value(&[]) <= k);
        prop_assert!(dictionary.decode(&features, &x).unwrap().allclose(&(found.matmul(&decoder) + bias), 1e-3, 1e-2, false));
    }
}

#[test]
fn no_rows_no_active_feature_and_bad_input() {
    for sparsity in [Sparsity::JumpRelu(Tensor::from(99.0_f32).to(crate::device())), Sparsity::TopK(3)] {
        let mut weights = parameters(40, sparsity, noise);
        weights.encoder_bias -= 50.0;
        let dictionary = Dictionary::new(weights).unwrap();
        for x in [noise(&[0, 6], 0), noise(&[3, 6], 0)] {
            let features = dictionary.encode(&x).unwrap();
            assert_eq!(features.values.numel(), 0);
            assert!(close(
                &dictionary.decode(&features, &x).unwrap(),
                &noise(&[5], 4).expand([x.size()[0], 5], false)
            ));
        }
        assert!(matches!(dictionary.encode(&noise(&[3, 7], 0)), Err(Error::InputShape { .. })));
        assert!(matches!(dictionary.encode(&(noise(&[3, 6], 0) * f64::NAN)), Err(Error::NotFinite { .. })));
    }
}

#[test]
fn features_whose_parts_do_not_fit_are_refused() {
    let rows = |indptr: &[i64], values: &[f32]| {
        let (indptr, indices) = (Tensor::from_slice(indptr), Tensor::from_slice(&[3_i64, 5]));
        Features { indptr, indices, values: Tensor::from_slice(values) }.to_rows()
    };
    assert_eq!(rows(&[0, 1, 2], &[1.0, 2.0]).unwrap().rows(), 2);
    for indptr in [[0, 1, 3], [0, 0, 1], [0, 3, 2], [-1, 1, 2]] {
        assert!(matches!(rows(&indptr, &[1.0, 2.0]), Err(Error::NotCsr { .. })), "{indptr:?}");
    }
    assert!(matches!(rows(&[0, 1, 2], &[1.0]), Err(Error::NotCsr { indices: 2, values: 1 })));
}
