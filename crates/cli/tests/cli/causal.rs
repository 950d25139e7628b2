//! `dict compare` and the `causal` commands.

use dissensus::causal::Planted;
use dissensus::tch::{Kind, Tensor};
use serde_json::json;

use crate::browser::{HOSTILE, seen_in_chromium};
use crate::{Scratch, tensor};

const TRAIN: &str =
    "dict train --model chat/qwen3 --text t.csv --target resid_post --k 4 --batch 256 --epochs 2";

#[test]
fn dictionaries_are_compared_with_each_other_and_with_a_known_one() {
    let scratch = Scratch::new();
    scratch.json(&format!("{TRAIN} --layers 0,1 --features 40 --seed 0,1 --out a"));
    scratch.json(&format!("{TRAIN} --layers 0 --features 60 --architecture gated --consensus 2 --out =b"));
    let found =
        scratch.json("dict compare a/seed-0 a/seed-1 =b --layer 0 --model chat/qwen3 --text t.csv --out c");
    let figure = |name: &str| found[name].as_f64().unwrap();
    assert!(
        figure("pw_mcc") > figure("chance") + 0.1 && found["pairs"].as_array().unwrap().len() == 3,
        "{found}"
    );
    let classes = found["by_firing_rate"].as_array().unwrap();
    assert_eq!(classes.iter().map(|class| class["features"].as_u64().unwrap()).sum::<u64>(), 6 * 40);
    let table = scratch.read("c/matches.csv");
    assert!(table.lines().count() == 1 + 2 * (40 + 40 + 60) && table.contains("\n'=b,59,a/seed-1,"));
    assert!(scratch.read("c/consistency.html").contains("By firing rate"));

    let flipped = -tensor(&scratch, "a/seed-0/blocks.0/sae_weights.safetensors", "W_dec").flip([0]);
    Tensor::write_safetensors(&[("atoms", flipped)], scratch.path("truth")).unwrap();
    let truth = |flags: &str| {
        scratch.json(&format!("dict compare a/seed-0/blocks.0 --truth truth {flags}"))["truth"]["gt_mcc"]
            .as_f64()
            .unwrap()
    };
    assert!(truth("") > 0.9999 && truth("--signed") < 0.7);

    let across = "dict compare a/seed-0/blocks.0 a/seed-0/blocks.1";
    scratch.assert_refuses(across, "different sites");
    assert!(scratch.json(&format!("{across} --any-site"))["pw_mcc"].is_f64());
    scratch.assert_refuses("dict compare a/seed-0/blocks.0", "two dictionaries");
}

#[test]
fn a_series_from_anywhere_is_fitted() {
    let (scratch, series) = (Scratch::new(), Planted::random(5, 2, 0).unwrap().series(10_000, 0).unwrap());
    let (x, indptr) = (
        series.blocks().next().unwrap().unwrap().1,
        Tensor::arange(41, dissensus::tch::kind::INT64_CPU) * 250,
    );
    let save = |name: &str, x: &Tensor, indptr: &Tensor| {
        Tensor::write_safetensors(&[("x", x), ("indptr", indptr)], scratch.path(name)).unwrap()
    };
    save("x", &x, &indptr);
    save("as-numpy-may", &x.to_kind(Kind::Double), &indptr.to_kind(Kind::Int));
    save("broken", &x.log(), &indptr);
    for (series, out) in [("x", "m"), ("as-numpy-may", "n")] {
        let found = scratch.json(&format!("causal fit --series {series} --lags 2 --out {out}"));
        assert_eq!((&found["assumptions"]["windows"], &found["warnings"]), (&json!(40 * 248), &json!([])));
    }
    assert_eq!(
        ["mixing", "instant", "delayed"].map(|name| tensor(&scratch, "m", name).size()),
        [vec![5, 5], vec![5, 5], vec![2, 5, 5]]
    );
    assert!(tensor(&scratch, "m", "delayed").equal(&tensor(&scratch, "n", "delayed")));

    scratch.assert_refuses("causal fit --series broken --lags 2 --out m", "not finite at row 0");
    scratch.assert_refuses("causal fit --series x --out x", "is an input");
    scratch.assert_refuses("causal show m --model chat/qwen3 --text t.csv --out p", "not fitted on a model");
    assert_eq!(tensor(&scratch, "m", "mixing").size(), [5, 5]);
}

fn relations_on_a_model() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("hostile.txt", format!("{HOSTILE}\n").repeat(60));
    scratch.json("causal fit --model chat/qwen3 --text hostile.txt t.csv --site blocks.0.hook_resid_post --latents 12 --lags 2 --out m");
    let tested =
        scratch.json("causal test m --model chat/qwen3 --text hostile.txt --relations 5 --out p.html");
    assert_eq!(tested["delayed"]["tested"], 5, "{tested}");
    scratch
}

#[test]
fn relations_on_a_model_and_among_features_are_shown_and_tested() {
    let (scratch, on) = (relations_on_a_model(), "--model chat/qwen3 --text t.csv");
    assert!(!scratch.read("p.html").contains("<img") && scratch.read("p.html").contains("read downstream"));
    scratch.assert_refuses(
        &format!("causal test m {on} --read-at blocks.0.hook_resid_post"),
        "only through a later block",
    );
    scratch.assert_refuses("causal show m --model chat/gemma3 --text t.csv --out q.html", "another model");

    scratch.json(&format!("{TRAIN} --layers 0 --features 40 --out d"));
    assert_eq!(
        scratch.json(&format!("causal fit {on} --dict d/blocks.0 --features 16 --out f"))["assumptions"]["latents"],
        16
    );
    let shown = scratch
        .json(&format!("causal test f {on} --dict d/blocks.0 --change raise --relations 3 --out q.html"));
    assert!(
        shown["relations"]
            .as_array()
            .unwrap()
            .iter()
            .all(|edge| shown["features"].as_array().unwrap().contains(&edge["cause"]))
    );
    assert_eq!(shown["instant"]["tested"], 3);
    scratch.assert_refuses(&format!("causal show f {on} --out q.html"), "another dictionary");
}

#[test]
#[ignore = "needs chromium on the PATH"]
fn the_page_of_relations_shows_both_ends_in_chromium() {
    let reader = r##"const count = (selector) => document.querySelectorAll(selector).length;
        const seen = [document.images.length, count("#delayed .relation"), count("#delayed .relation > div:has(mark)"), count("#delayed .verdict")];"##;
    assert_eq!(seen_in_chromium(&relations_on_a_model(), "p.html", reader), json!([0, 5, 10, 5]));
}
