//! Checks what each crate may know, as `docs/architecture.md` states it.

use crate::Result;
use crate::shell::{Run, cargo};

const FORBIDDEN: [(&str, &[&str]); 15] = [
    ("dissensus-cli", &["pyo3"]),
    ("dissensus-propose", &["tch"]),
    ("dissensus-pipeline", &["dissensus-causal", "dissensus-nla"]),
    ("dissensus-nla", &["dissensus-corpus", "dissensus-study"]),
    ("dissensus-causal", &["dissensus-corpus", "dissensus-dict", "dissensus-study"]),
    ("dissensus-lens", &["dissensus-corpus", "dissensus-stats", "dissensus-study"]),
    ("dissensus-corpus", &["tch", "dissensus-store"]),
    ("dissensus-stats", &["tch", "dissensus-corpus", "dissensus-store"]),
    ("dissensus-store", &["tch", "dissensus-corpus"]),
    ("dissensus-study", &["tch", "minijinja"]),
    ("dissensus-judge", &["tch", "dissensus-study"]),
    ("dissensus-report", &["tch"]),
    ("dissensus-tensor", &["tokenizers"]),
    ("dissensus-dict", &["dissensus-corpus", "dissensus-study"]),
    ("dissensus-model", &["dissensus-corpus", "dissensus-stats"]),
];

pub(crate) fn check() -> Result {
    for (package, forbidden) in FORBIDDEN {
        let tree =
            cargo(&format!("tree --locked --edges normal --prefix none --package {package}")).read()?;
        if let Some(name) =
            tree.lines().filter_map(|line| line.split(' ').next()).find(|name| forbidden.contains(name))
        {
            return Err(format!("{package} must not depend on {name}").into());
        }
    }
    Ok(())
}
