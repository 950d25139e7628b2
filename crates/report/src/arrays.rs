//! Each line's features, as sparse matrices in one safetensors file.

use std::io::{self, Write};

use dissensus_study::Findings;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

/// For each reading and block: `indptr`, `indices` and `values` in CSR form, each row's `passage`
/// and `line`, and every feature's `stance_index`, all named as in `plain.22.indptr`.
pub(crate) fn features(findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
    let integers = |values: &mut dyn Iterator<Item = usize>| {
        (Dtype::I64, values.flat_map(|n| (n as i64).to_le_bytes()).collect::<Vec<u8>>())
    };
    let floats = |values: &mut dyn Iterator<Item = f32>| {
        (Dtype::F32, values.flat_map(f32::to_le_bytes).collect::<Vec<u8>>())
    };
    let mut tensors = Vec::new();
    for table in &findings.features.tables {
        let ends = (0..table.lines.rows()).scan(0, |end, row| {
            *end += table.lines.row(row).len();
            Some(*end)
        });
        let cards = findings.results.features.iter().flat_map(|features| &features.dictionaries);
        let width = cards.filter(|card| card.layer == table.layer).map(|card| card.features).sum();
        let parts = [
            ("indptr", integers(&mut [0].into_iter().chain(ends))),
            ("indices", integers(&mut table.lines.entries().iter().map(|entry| entry.0 as usize))),
            ("values", floats(&mut table.lines.entries().iter().map(|entry| entry.1))),
            ("passage", integers(&mut table.places.iter().map(|place| place[0]))),
            ("line", integers(&mut table.places.iter().map(|place| place[1]))),
            (
                "stance_index",
                floats(
                    &mut (0..width)
                        .map(|feature| table.index.get(feature).map_or(0.0, |&index| index as f32)),
                ),
            ),
        ];
        tensors.extend(
            parts.map(|(name, tensor)| (format!("{}.{}.{name}", table.reading, table.layer), tensor)),
        );
    }
    let views = tensors.iter().map(|(name, (dtype, bytes))| {
        Ok((name, TensorView::new(*dtype, vec![8 * bytes.len() / dtype.bitsize()], bytes)?))
    });
    // One key, since several would be written in no fixed order.
    let provenance = serde_json::json!({"format_version": findings.results.format_version, "run": findings.results.provenance.id});
    let metadata = Some([("provenance".to_owned(), provenance.to_string())].into());
    let bytes =
        views.collect::<Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, metadata));
    out.write_all(&bytes.map_err(io::Error::other)?)
}
