//! EleutherAI's sparsify: `<module path>/cfg.json` and `sae.safetensors`.

use dissensus_model::Point;
use serde::Deserialize;
use tch::Device;

use super::arrays::{Arrays, Names};
use super::place::{Place, read_config};
use crate::encoder::Rule;
use crate::{Dictionary, Error, Sites};

pub(super) const WEIGHTS: &str = "sae.safetensors";

#[derive(Deserialize)]
struct Config {
    k: i64,
    activation: Option<String>,
    #[serde(default)]
    transcode: bool,
    #[serde(default)]
    skip_connection: bool,
}

pub(super) fn open(place: &Place, device: Device) -> Result<Dictionary, Error> {
    let file = place.get("cfg.json")?;
    let Config { k, activation, transcode, skip_connection } = read_config(&file, false)?;
    let arrays = Arrays::open(place.name(), &place.get(WEIGHTS)?, device)?;
    let rule = match activation.as_deref() {
        None | Some("topk") => Rule::TopK { k, relu: true, scale: None },
        Some("groupmax") => Rule::GroupMax { k },
        Some(other) => return Err(arrays.unsupported(format!("the activation {other:?}"))),
    };
    let skip = skip_connection.then(|| arrays.get("W_skip")).transpose()?;
    let names = Names { encoder: "encoder.weight", encoder_transposed: false, decoder: "W_dec" };
    let mut dictionary = arrays.dictionary(names, (rule, arrays.get("encoder.bias")?), skip)?;
    dictionary.files.push(file);
    dictionary.subtract_decoder_bias(!transcode)?;
    let module = place.folder_name();
    dictionary.card.sites = sites(&module, transcode)
        .ok_or(format!("its folder, {module:?}, is not named for a block or an MLP, as in layers.10.mlp"));
    Ok(dictionary)
}

fn sites(module: &str, transcode: bool) -> Option<Sites> {
    let (layer, input, output) = match module.split('.').collect::<Vec<_>>()[..] {
        [.., "layers" | "h", layer] => (layer, Point::ResidPre, Point::ResidPost),
        [.., "layers" | "h", layer, "mlp"] => (layer, Point::RawMlpIn, Point::RawMlpOut),
        _ => return None,
    };
    Some(Sites::in_block(layer.parse().ok()?, if transcode { input } else { output }, output))
}
