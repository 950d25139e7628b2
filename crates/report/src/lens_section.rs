//! The lens's part of the report: its results in plain words, its table and its grid.

use dissensus_stats::Verdict;
use dissensus_study::{Findings, LeanColumn, LeanGrid, LensResults, ReadingResult, Results};
use serde_json::{Value, json};

use crate::prose::{block_runs, verdict_sentence};

/// A lens on fewer prompts is called rough. Its authors call about this many usable.
const USABLE_PROMPTS: usize = 100;
/// A cell is pale unless yes and no together have this probability.
const NOTICEABLE: f32 = 0.01;

/// What the lens covers, and how rough it is.
pub fn lens_headline(results: &Results, LensResults { lens, .. }: &LensResults) -> String {
    let missing: Vec<usize> =
        (0..results.provenance.model.blocks).filter(|block| !lens.layers.contains(block)).collect();
    let mut text = format!("The lens reads {}", block_runs(&lens.layers));
    if !missing.is_empty() {
        text +=
            &format!("; {} missing", block_runs(&missing) + if missing.len() == 1 { " is" } else { " are" });
    }
    text += &match (
        lens.prompts,
        lens.prompt_tokens.map(|tokens| format!(" of up to {tokens} tokens")).unwrap_or_default(),
    ) {
        (Some(prompts @ ..USABLE_PROMPTS), length) => format!(
            ". It is rough: it was fitted on {prompts} prompts{length}, where published lenses take hundreds."
        ),
        (Some(prompts), length) => format!(". It was fitted on {prompts} prompts{length}."),
        (None, _) => ". Its file does not say on how many prompts it was fitted.".into(),
    };
    if let Some(roughness) = lens.roughness {
        text += &format!(
            " The standard error of its worst matrix is {:.1}% of that matrix’s size.",
            100.0 * roughness
        );
    }
    text
}

/// How one reading ended through the lens.
pub fn lens_sentence(results: &Results, lens: &LensResults, result: &ReadingResult) -> String {
    let caution = if is_exploratory(results, result) {
        " This is exploratory, as the reading did not pass the dense gate."
    } else {
        ""
    };
    verdict_sentence(results, &lens.comparison, result) + caution
}

fn is_exploratory(results: &Results, result: &ReadingResult) -> bool {
    result.peak.is_some()
        && results.dense.reading(result.reading).is_none_or(|dense| dense.verdict != Verdict::Passed)
}

pub(crate) fn context(findings: &Findings, lens: &LensResults) -> Value {
    let (results, read) = (&findings.results, &lens.lens.layers);
    // Each block that was read, and each run of those that were not.
    let blocks: Vec<usize> = (0..results.provenance.model.blocks).collect();
    let bands: Vec<&[usize]> = blocks.chunk_by(|a, b| !read.contains(a) && !read.contains(b)).collect();
    let label = |band: &[usize]| match band {
        [first, .., last] => format!("{first}–{last}"),
        _ => band[0].to_string(),
    };
    let of_reading = |result: &ReadingResult| {
        let rows = bands.iter().map(|band| {
            let [lens, dense] = [&lens.comparison, &results.dense].map(|gate| {
                gate.layers(result.reading).find(|row| row.layer == band[0] && read.contains(&row.layer))
            });
            json!({"blocks": label(band), "lens": lens, "dense": dense})
        });
        json!({
            "name": result.reading,
            "verdict": result.verdict,
            "exploratory": is_exploratory(results, result),
            "sentence": verdict_sentence(results, &lens.comparison, result),
            "rows": rows.filter(|_| result.peak.is_some()).collect::<Vec<_>>(),
        })
    };
    json!({
        "headline": lens_headline(results, lens),
        "readings": lens.comparison.readings.iter().map(of_reading).collect::<Vec<_>>(),
        "bands": bands.iter().map(|band| label(band)).collect::<Vec<_>>(),
        "sides": lens.grid.iter().flat_map(|grid| sides(findings, grid, read, &bands)).collect::<Vec<_>>(),
    })
}

fn sides(findings: &Findings, grid: &LeanGrid, read: &[usize], bands: &[&[usize]]) -> [Value; 2] {
    let cell = |column: &LeanColumn, band: &[usize]| {
        let [yes, no] = *column.probabilities.get(read.binary_search(&band[0]).ok()?)?;
        let lean = (yes - no) / (yes + no).max(f32::MIN_POSITIVE);
        let strength = lean.abs() * if yes + no < NOTICEABLE { 0.35 } else { 1.0 };
        let title = format!("block {}: yes {yes:.1e}, no {no:.1e}", band[0]);
        Some(json!({"side": if lean > 0.0 { "yes" } else { "no" }, "strength": strength, "title": title}))
    };
    let column = |column: &LeanColumn| json!({"text": column.text, "cells": bands.iter().map(|band| cell(column, band)).collect::<Vec<_>>()});
    [0, 1].map(|side| {
        json!({
            "passage": findings.passages.iter().find(|passage| passage.id == grid.passages[side]),
            "spellings": grid.sides[side].spellings,
            "columns": grid.sides[side].columns.iter().map(column).collect::<Vec<_>>(),
        })
    })
}
