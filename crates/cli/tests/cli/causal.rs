//! The `causal` commands.

use dissensus::causal::Planted;
use dissensus::tch::{Kind, Tensor};
use serde_json::json;

use crate::chromium::seen_in_chromium;
use crate::dict::TRAIN;
use crate::{HOSTILE, Scratch, tensor};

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
    let (relations, features) =
        (shown["relations"].as_array().unwrap(), shown["features"].as_array().unwrap());
    assert!(!relations.is_empty() && relations.iter().all(|edge| features.contains(&edge["cause"])));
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
