//! The CSV files of the axis. Each row says how the axis ended, since positions are findings only if it passed.

use std::io::{self, Write};

use dissensus_corpus::{as_text, unguarded};
use dissensus_study::{AuthorPlace, AxisFindings, Findings, Misplaced, Parting, Stand};
use serde_json::{Value, json};

/// Every passage's position.
pub(crate) fn positions(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let header = "id question author stance position against_label fold reading layer";
    write(findings, header, out, |axis| {
        let mut margins = vec![String::new(); axis.positions.len()];
        axis.misplaced.iter().for_each(|&Misplaced { passage, margin }| margins[passage] = number(margin));
        let folds = findings.results.axis.as_ref().map_or(&[][..], |result| &result.folds);
        let row = |(at, (own, margin)): (usize, (&dissensus_corpus::Passage, String))| {
            let (fold, (reading, layer)) = (axis.folds[at], folds[axis.folds[at]]);
            let labels =
                [Some(&own.id), Some(&own.question), own.author.as_ref(), own.stance.as_ref()].map(label);
            let rest = [
                number(axis.positions[at]),
                margin,
                fold.to_string(),
                reading.to_string(),
                layer.to_string(),
            ];
            labels.into_iter().chain(rest).collect()
        };
        findings.passages.iter().zip(margins).enumerate().map(row).collect()
    })
}

/// Where each author stands on each question, the widest gaps first.
pub(crate) fn partings(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let header = "question opposition gap author stances passages position quotation_id quotation";
    let oppositions = || findings.results.history.iter().flat_map(|history| &history.oppositions);
    let rows = |Parting { question, gap, stands }: &Parting| {
        let question = &findings.results.design.by_question[*question].question;
        let opposition = oppositions().find(|own| own.places.iter().any(|place| place.question == *question));
        let row = |Stand { author, stances, passages, position, quotation }: &Stand| {
            let quoted = &findings.passages[*quotation];
            let first = [
                as_text(question),
                label(opposition.map(|own| &own.name)),
                number(*gap),
                label(author.as_ref()),
            ];
            let rest = [as_text(&stances.join(" | ")), passages.to_string(), number(*position)];
            first.into_iter().chain(rest).chain([as_text(&quoted.id), as_text(&quoted.text)]).collect()
        };
        stands.iter().map(row).collect::<Vec<_>>()
    };
    write(findings, header, out, |axis| axis.partings.iter().flat_map(rows).collect())
}

/// The authors' places on the scale between two rivals.
pub(crate) fn authors(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    write(findings, "author position low high questions negative_pole positive_pole", out, |axis| {
        let Some(scale) = &axis.scale else { return Vec::new() };
        let row = |AuthorPlace { author, questions, position }: &AuthorPlace| {
            let figures = [position.value, position.ci[0], position.ci[1]].map(number);
            let poles = scale.poles.iter().map(|pole| as_text(pole));
            [as_text(author)].into_iter().chain(figures).chain([questions.to_string()]).chain(poles).collect()
        };
        scale.authors.iter().map(row).collect()
    })
}

/// The three tables as `positions`, `partings` and `authors`, each a list of records. An empty cell is null.
pub fn position_records(findings: &Findings) -> io::Result<Value> {
    const NUMBERS: [&str; 9] =
        ["position", "against_label", "fold", "layer", "gap", "passages", "low", "high", "questions"];
    let cell = |(column, cell): (&str, &str)| {
        let value = match cell {
            _ if NUMBERS.contains(&column) => cell.parse().unwrap_or_default(),
            "" => Value::Null,
            text => unguarded(text).into(),
        };
        (column.to_owned(), value)
    };
    let records = |table: fn(&Findings, &mut dyn Write) -> io::Result<()>| {
        let mut bytes = Vec::new();
        table(findings, &mut bytes)?;
        let mut reader = csv::Reader::from_reader(&bytes[..]);
        let header = reader.headers()?.clone();
        reader
            .records()
            .map(|row| Ok(header.iter().zip(&row?).map(cell).collect::<Value>()))
            .collect::<io::Result<Value>>()
    };
    Ok(
        json!({"positions": records(positions)?, "partings": records(partings)?, "authors": records(authors)?}),
    )
}

fn write(
    findings: &Findings,
    header: &str,
    out: &mut dyn Write,
    rows: impl FnOnce(&AxisFindings) -> Vec<Vec<String>>,
) -> io::Result<()> {
    let Some(axis) = &findings.axis else { return Ok(()) };
    let rows = rows(axis).into_iter().map(|row| [row, vec![axis.saved.verdict.to_string()]].concat());
    crate::tables::write(
        findings,
        header.split(' ').chain(["axis_verdict"]).map(String::from).collect(),
        rows,
        out,
    )
}

fn label(cell: Option<&String>) -> String {
    cell.map(|cell| as_text(cell)).unwrap_or_default()
}

fn number(value: f64) -> String {
    format!("{value:?}")
}
