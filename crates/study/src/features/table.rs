//! One block's features in one reading, pooled by passage and by line, and what is done with them whole.

use dissensus_stats::{Design, SparseColumns, SparseRows};
use ndarray::{Array2, s};

use super::reader::{Place, Reader};
use crate::{
    CarriedPart, CarryOver, Error, FeaturePage, FeatureReadout, FeatureTable, Highlight, Reading, Study,
};

/// One passage's share of a table.
#[derive(Clone, Default)]
pub(super) struct Row {
    features: Vec<(u32, f32)>,
    /// Each line's number and mean features.
    lines: Vec<(usize, Vec<(u32, f32)>)>,
    target: Vec<f32>,
    reconstruction: Vec<f32>,
}

pub(super) struct Table {
    pub place: Place,
    rows: Vec<Row>,
    by_passage: SparseRows,
    pub by_feature: SparseColumns,
}

impl Row {
    pub(super) fn new(reading: Reading, readout: FeatureReadout) -> Self {
        let features = readout.features.mean(0..readout.features.rows());
        let lines = match reading {
            Reading::Plain => readout
                .lines()
                .into_iter()
                .map(|(number, _, tokens)| (number, readout.features.mean(tokens)))
                .collect(),
            _ => vec![(0, features.clone())],
        };
        Self {
            features,
            lines,
            target: readout.fit.mean.iter().map(|&mean| mean as f32).collect(),
            reconstruction: readout.reconstruction,
        }
    }
}

impl Table {
    pub(super) fn new(place: Place, mut rows: Vec<Row>) -> Self {
        let by_passage: SparseRows = rows.iter_mut().map(|row| std::mem::take(&mut row.features)).collect();
        Self { place, rows, by_feature: by_passage.to_columns(), by_passage }
    }

    pub(super) fn to_findings(&self, index: Vec<f64>) -> FeatureTable {
        let lines = || {
            self.rows
                .iter()
                .enumerate()
                .flat_map(|(passage, row)| row.lines.iter().map(move |line| (passage, line)))
        };
        let places = lines().map(|(passage, line)| [passage, line.0]).collect();
        FeatureTable {
            reading: self.place.0,
            layer: self.place.1,
            lines: lines().map(|(_, line)| line.1.clone()).collect(),
            places,
            index,
        }
    }
}

/// The comparison on each table's target, features, reconstruction and error.
pub(super) fn carry_over(study: &Study, design: &Design, tables: &[Table]) -> Result<Vec<CarryOver>, Error> {
    const PARTS: [CarriedPart; 4] =
        [CarriedPart::Target, CarriedPart::Reconstruction, CarriedPart::Error, CarriedPart::Features];
    let members = study.pairs.members();
    let mut gaps = Array2::zeros((members.len(), PARTS.len() * tables.len()));
    for (table, mut gaps) in tables.iter().zip(gaps.axis_chunks_iter_mut(ndarray::Axis(1), PARTS.len())) {
        let width = table.rows.iter().map(|row| row.target.len()).min().unwrap_or(0);
        let dense = |part: fn(&Row) -> &[f32]| {
            Array2::from_shape_fn((table.rows.len(), width), |(row, at)| part(&table.rows[row])[at])
        };
        let (target, reconstruction) = (dense(|row| &row.target), dense(|row| &row.reconstruction));
        let error = &target - &reconstruction;
        let name =
            |part: CarriedPart| format!("{part:?} of the {} reading, block {}", table.place.0, table.place.1);
        let states: Vec<_> =
            PARTS.into_iter().map(name).zip([target.view(), reconstruction.view(), error.view()]).collect();
        gaps.slice_mut(s![.., ..3]).assign(&study.gaps(&states)?);
        gaps.column_mut(3).assign(
            &members
                .iter()
                .map(|&pair| table.by_passage.cosine_distance(pair))
                .collect::<ndarray::Array1<f64>>(),
        );
    }
    let places = tables.iter().flat_map(|table| PARTS.map(|part| (table.place, part)));
    let rows = places
        .zip(design.compare(gaps.view())?)
        .map(|(((reading, layer), part), estimate)| CarryOver { reading, layer, part, estimate });
    Ok(rows.collect())
}

impl Reader<'_> {
    /// A feature's strongest lines, read again at every token.
    pub(super) fn page(
        &self,
        table: &FeatureTable,
        feature: u32,
        count: usize,
    ) -> Result<FeaturePage, Error> {
        let values = (0..table.lines.rows()).map(|line| (table.places[line], table.lines.get(line, feature)));
        let mut top: Vec<([usize; 2], f32)> = values.filter(|(_, value)| *value > 0.0).collect();
        top.sort_by(|a, b| b.1.total_cmp(&a.1));
        top.truncate(count);

        let passages = self.study.corpus.passages();
        let inputs: Vec<_> = top
            .iter()
            .map(|([passage, _], _)| self.study.prompts.input(table.reading, &passages[*passage]))
            .collect();
        let readouts = self
            .step(&inputs, &[table.layer], true, |input| top.get(input).map(|(place, _)| place[0]))?
            .remove(0);
        let highlight = |(&([passage, line], value), readout): (&([usize; 2], f32), FeatureReadout)| {
            let its_line = readout
                .lines()
                .into_iter()
                .find(|(number, ..)| table.reading == Reading::Plain && *number == line);
            let p = &passages[passage];
            let label = [Some(&p.id), p.author.as_ref(), Some(&p.question), p.stance.as_ref()]
                .into_iter()
                .flatten()
                .map(String::as_str);
            let pieces =
                readout.pieces(feature, its_line.map_or(0..readout.text.len(), |(_, bytes, _)| bytes));
            Highlight { label: label.collect::<Vec<_>>().join(" · "), value, pieces }
        };
        Ok(FeaturePage { feature, lines: top.iter().zip(readouts).map(highlight).collect() })
    }
}
