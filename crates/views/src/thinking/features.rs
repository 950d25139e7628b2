//! What each feature responds to: its top lines in a text, and its name.

use std::collections::BTreeMap;

use dissensus_dict::SparseCoder;
use dissensus_model::Model;
use dissensus_report::TraceFeature;
use dissensus_store::Observer;

use super::Views;
use crate::{Error, Text};

const LINES: usize = 3;
/// The characters of a line before its token, and after it.
const CONTEXT: [usize; 2] = [60, 20];

#[derive(Default)]
pub(super) struct Glossary(pub BTreeMap<u32, TraceFeature>);

impl Glossary {
    pub(super) fn of(model: &Model, views: &Views, progress: impl Observer) -> Result<Self, Error> {
        let Some(dictionary) = views.dictionary.as_deref() else { return Ok(Self::default()) };
        let mut glossary = Self::default();
        views.text.as_ref().map(|text| glossary.add_lines(model, dictionary, text, progress)).transpose()?;
        if views.names.is_empty() {
            return Ok(glossary);
        }
        // A study's label for a feature ends in its number and the start of its dictionary's fingerprint.
        let ending = format!("-{:.6}", dictionary.fingerprint()?);
        let mut is_any_named = false;
        for named in &views.names {
            let label = named.key();
            let number =
                label.strip_suffix(&ending).and_then(|rest| rest.rsplit('-').next()).unwrap_or(&label);
            if let Ok(feature) = number.parse() {
                glossary
                    .0
                    .entry(feature)
                    .or_default()
                    .name
                    .get_or_insert([named.name.clone(), named.judge.clone()]);
                is_any_named = true;
            }
        }
        if is_any_named {
            Ok(glossary)
        } else {
            Err(Error::OtherNames { dictionary: dictionary.card().name.clone() })
        }
    }

    /// Each piece of the text gives a feature one line at most.
    fn add_lines(
        &mut self,
        model: &Model,
        dictionary: &dyn SparseCoder,
        text: &Text,
        mut progress: impl Observer,
    ) -> Result<(), Error> {
        let (mut best, mut done) = (BTreeMap::<u32, Vec<(f32, usize, usize)>>::new(), 0);
        dissensus_dict::read(model, &[dictionary], &text.examples, |reading| {
            let mut peaks = BTreeMap::new();
            for row in 0..reading.features.rows() {
                for &(feature, value) in reading.features.row(row) {
                    let peak = peaks.entry(feature).or_insert((value, row));
                    *peak = if value > peak.0 { (value, row) } else { *peak };
                }
            }
            for (feature, (value, row)) in peaks {
                let lines = best.entry(feature).or_default();
                lines.insert(lines.partition_point(|line| line.0 >= value), (value, reading.example, row));
                lines.truncate(LINES);
            }
            done += 1;
            Ok::<_, Error>(progress.report("Finding the features' top lines", done, text.examples.len())?)
        })?;
        let pieces: Vec<_> =
            (0..text.examples.len()).map(|piece| text.readout(piece, Default::default())).collect();
        let line = |(_, piece, row): (f32, usize, usize)| {
            let (text, span) = (&pieces[piece].text, &pieces[piece].spans[row]);
            let (start, end) = (text.floor_char_boundary(span.start), text.ceil_char_boundary(span.end));
            let before = text[..start].char_indices().nth_back(CONTEXT[0] - 1).map_or(0, |(at, _)| at);
            [
                text[before..start].into(),
                text[start..end].into(),
                text[end..].chars().take(CONTEXT[1]).collect(),
            ]
        };
        let note = |lines: Vec<_>| TraceFeature { name: None, lines: lines.into_iter().map(line).collect() };
        self.0 = best.into_iter().map(|(feature, lines)| (feature, note(lines))).collect();
        Ok(())
    }
}
