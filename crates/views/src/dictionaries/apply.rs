//! A dictionary applied to a file of activations.

use std::path::Path;

use dissensus_dict::SparseCoder;
use dissensus_stats::SparseRows;
use dissensus_tensor::tch::Device;
use dissensus_tensor::{Layout, TensorFile, TensorWriter, to_vec};
use serde_json::json;

use crate::Error;

const ROWS_AT_ONCE: i64 = 4_096;

/// Reads the tensor `x`, `[rows, width]`, or a capture of the site that the dictionary reads. It writes `reconstruction` and the features as `indptr`,
/// `indices` and `values`. Returns the rows and the active features.
pub fn apply_to_file(dictionary: &dyn SparseCoder, input: &Path, output: &Path) -> Result<[usize; 2], Error> {
    let (file, [width, outputs]) = (TensorFile::open(input)?, dictionary.card().widths);
    let captured =
        dictionary.card().sites.iter().map(|sites| sites.input.to_string()).find(|site| file.has(site));
    let name = captured.as_deref().filter(|_| !file.has("x")).unwrap_or("x");
    let rows = match file.shape(name)?[..] {
        [rows, found] if found as usize == width => rows,
        ref found => return Err(Error::NotInput { file: input.to_owned(), found: found.to_vec(), width }),
    };
    let x = file.matrix(name, Device::Cpu)?;
    let blocks = || {
        (0..rows).step_by(ROWS_AT_ONCE as usize).map(|start| x.rows(start, ROWS_AT_ONCE.min(rows - start)))
    };
    // The file's header needs the count of active features, so they come first. They are small.
    let features: Vec<_> = blocks().map(|x| Ok(dictionary.encode(&x?)?)).collect::<Result<_, Error>>()?;
    let sparse: Vec<SparseRows> =
        features.iter().map(|features| features.to_rows()).collect::<Result<_, _>>()?;
    let (mut indptr, mut indices, mut values) = (vec![0_i64], Vec::new(), Vec::new());
    for row in sparse.iter().flat_map(|block| (0..block.rows()).map(|row| block.row(row))) {
        indices.extend(row.iter().map(|entry| i64::from(entry.0)));
        values.extend(row.iter().map(|entry| entry.1));
        indptr.push(indices.len() as i64);
    }

    let layouts = vec![
        Layout::of::<f32>("reconstruction", &[rows as usize, outputs]),
        Layout::of::<i64>("indptr", &[indptr.len()]),
        Layout::of::<i64>("indices", &[indices.len()]),
        Layout::of::<f32>("values", &[values.len()]),
    ];
    let card = dictionary.card();
    let provenance = json!({"software": crate::SOFTWARE, "dictionary": card.name, "fingerprint": dictionary.fingerprint()?, "features": card.features});
    let mut writer = TensorWriter::create(output, layouts, &crate::metadata(provenance))?;
    writer.write("indptr", 0, &indptr)?;
    writer.write("indices", 0, &indices)?;
    writer.write("values", 0, &values)?;
    for (block, (x, features)) in blocks().zip(&features).enumerate() {
        writer.write(
            "reconstruction",
            block * ROWS_AT_ONCE as usize,
            &to_vec(&dictionary.decode(features, &x?)?)?,
        )?;
    }
    writer.finish()?;
    Ok([rows as usize, values.len()])
}
