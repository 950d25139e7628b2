//! NumPy's zipped arrays. tch's reader refuses Fortran order, and trusts a header's shape over the data's length.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use tch::{Kind, Tensor};

use crate::Error;

const MAX_BYTES: u64 = 64 << 30;

pub(super) fn read(path: &Path) -> Result<BTreeMap<String, Tensor>, Error> {
    let damaged = |problem: String| Error::Damaged { file: path.to_owned(), problem };
    let file = File::open(path).map_err(dissensus_store::Error::io("read", path))?;
    let mut archive = zip::ZipArchive::new(file).map_err(|error| damaged(error.to_string()))?;
    let mut arrays = BTreeMap::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(|error| damaged(error.to_string()))?;
        let (name, size, mut bytes) =
            (member.name().trim_end_matches(".npy").to_owned(), member.size(), Vec::new());
        if size > MAX_BYTES {
            return Err(damaged(format!("{name} claims {size} bytes")));
        }
        // One byte further, so that the reader reaches the end and checks its checksum.
        member.take(size + 1).read_to_end(&mut bytes).map_err(|error| damaged(format!("{name}: {error}")))?;
        let array = parse(&bytes)
            .ok_or_else(|| damaged(format!("{name} is not a whole array of little-endian floats")))?;
        arrays.insert(name, array);
    }
    Ok(arrays)
}

fn parse(bytes: &[u8]) -> Option<Tensor> {
    let (length, rest) = match bytes.strip_prefix(b"\x93NUMPY")? {
        [1, _, a, b, rest @ ..] => (u16::from_le_bytes([*a, *b]).into(), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return None,
    };
    let (header, data) = rest.split_at_checked(length)?;
    let header = str::from_utf8(header).ok()?.replace(' ', "");
    let field = |opening: &str, closing: char| Some(header.split_once(opening)?.1.split_once(closing)?.0);
    let kind = match field("'descr':'", '\'')? {
        "<f2" => Kind::Half,
        "<f4" => Kind::Float,
        "<f8" => Kind::Double,
        _ => return None,
    };
    let mut shape: Vec<i64> = field("'shape':(", ')')?
        .split_terminator(',')
        .map(|n| n.parse::<u32>().ok().map(i64::from))
        .collect::<Option<_>>()?;
    let size =
        shape.iter().try_fold(kind.elt_size_in_bytes(), |size, &length| size.checked_mul(length as usize))?;
    let fortran = header.contains("'fortran_order':True");
    if fortran {
        shape.reverse();
    }
    let array = (size == data.len()).then(|| Tensor::f_from_data_size(data, &shape, kind).ok())??;
    if fortran {
        array.f_permute((0..shape.len() as i64).rev().collect::<Vec<_>>()).ok()
    } else {
        Some(array)
    }
}
