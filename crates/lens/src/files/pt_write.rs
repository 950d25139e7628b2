//! Writes a lens as `torch.save` would, in the layout of the published ones.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use dissensus_store::{AtomicFile, Error as StoreError};
use tch::{Device, Tensor};
use zip::write::FileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::pickle::STORAGES;
use super::{FORMAT_VERSION, Precision, op};
use crate::lens::is_finite;
use crate::{Card, Error, Lens};

pub(super) fn write(lens: &Lens, path: &Path, precision: Precision) -> Result<(), Error> {
    let output = AtomicFile::create(path)?;
    let mut zip = ZipWriter::new(BufWriter::new(output.file()));
    let mut add = |name: &str, bytes: &[u8]| {
        let options = FileOptions::default().compression_method(CompressionMethod::Stored);
        let options =
            options.last_modified_time(Default::default()).large_file(bytes.len() >= u32::MAX as usize);
        let started = zip.start_file(format!("lens/{name}"), options).map_err(io::Error::from);
        started.and_then(|()| zip.write_all(bytes)).map_err(StoreError::io("write", path))
    };
    add("data.pkl", &describe(&lens.card, precision))?;
    add("byteorder", b"little")?;
    for &layer in &lens.card.layers {
        add(&format!("data/{layer}"), &narrow(layer, &lens.matrix(layer, Device::Cpu)?, precision)?)?;
    }
    add("version", b"3\n")?;
    let finished = zip.finish().map_err(io::Error::from).and_then(|mut buffer| buffer.flush());
    finished.map_err(StoreError::io("write", path))?;
    drop(zip);
    Ok(output.commit()?)
}

fn narrow(layer: usize, matrix: &Tensor, precision: Precision) -> Result<Vec<u8>, Error> {
    let narrowed = matrix.f_to_kind(precision.kind())?.f_contiguous()?;
    if !is_finite(&narrowed)? {
        let value = matrix.f_abs()?.f_max()?.f_double_value(&[])?;
        return Err(Error::TooLargeToStore { layer, value, precision });
    }
    let mut bytes = vec![0; narrowed.numel() * precision.kind().elt_size_in_bytes()];
    narrowed.f_copy_data_u8(&mut bytes, narrowed.numel())?;
    Ok(bytes)
}

fn describe(card: &Card, precision: Precision) -> Vec<u8> {
    let matrices =
        card.layers.iter().map(|&layer| [int(layer), matrix(layer, card.width, precision)].concat());
    let layers: Vec<Vec<u8>> = card.layers.iter().map(|&layer| int(layer)).collect();
    let provenance = [
        ("capture_point", Some(text("block_output"))),
        ("model_id", card.model.as_deref().map(text)),
        ("target_layer", card.target.map(int)),
    ];
    let ours = [
        ("format_version", Some(int(FORMAT_VERSION as usize))),
        ("lens", Some(text(&serde_json::json!(card).to_string()))),
    ];
    let lens = record([
        ("J", Some(filled(op::EMPTY_DICT, &matrices.collect::<Vec<_>>(), op::SETITEMS))),
        ("n_prompts", card.prompts.map(int)),
        ("d_model", Some(int(card.width))),
        ("source_layers", Some(filled(op::EMPTY_LIST, &layers, op::APPENDS))),
        ("provenance", Some(record(provenance))),
        ("dissensus", Some(record(ours))),
    ]);
    [&[op::PROTO, 2][..], &lens, &[op::STOP]].concat()
}

fn matrix(layer: usize, width: usize, precision: Precision) -> Vec<u8> {
    let class = STORAGES.iter().find(|(_, kind)| *kind == precision.kind()).map_or("", |(class, _)| class);
    let storage =
        [text("storage"), global("torch", class), text(&layer.to_string()), text("cpu"), int(width * width)];
    let arguments = [
        [tuple(&storage), vec![op::BINPERSID]].concat(),
        int(0),
        tuple(&[int(width), int(width)]),
        tuple(&[int(width), int(1)]),
        vec![op::NEWFALSE],
        [global("collections", "OrderedDict"), vec![op::EMPTY_TUPLE, op::REDUCE]].concat(),
    ];
    [global("torch._utils", "_rebuild_tensor_v2"), tuple(&arguments), vec![op::REDUCE]].concat()
}

fn record<const N: usize>(fields: [(&str, Option<Vec<u8>>); N]) -> Vec<u8> {
    let entries = fields.into_iter().filter_map(|(key, value)| Some([text(key), value?].concat()));
    filled(op::EMPTY_DICT, &entries.collect::<Vec<_>>(), op::SETITEMS)
}

fn filled(empty: u8, items: &[Vec<u8>], fill: u8) -> Vec<u8> {
    [&[empty, op::MARK][..], &items.concat(), &[fill]].concat()
}

fn tuple(items: &[Vec<u8>]) -> Vec<u8> {
    [&[op::MARK][..], &items.concat(), &[op::TUPLE]].concat()
}

fn int(value: usize) -> Vec<u8> {
    [&[op::LONG1, 8][..], &(value as u64).to_le_bytes()].concat()
}

fn text(text: &str) -> Vec<u8> {
    [&[op::BINUNICODE][..], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

fn global(module: &str, name: &str) -> Vec<u8> {
    [&[op::GLOBAL], format!("{module}\n{name}\n").as_bytes()].concat()
}
