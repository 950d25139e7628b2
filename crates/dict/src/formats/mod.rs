//! Finds a dictionary's files, and hands them to the module that knows their layout.

mod arrays;
mod attention_saes;
mod circuit_tracer;
mod dictionary_learning;
mod gemma_scope;
mod llama_scope;
mod modules;
mod npz;
pub(crate) mod own;
mod place;
pub(crate) mod processing;
mod qwen_scope;
pub(crate) mod saelens;
mod sparsify;

use dissensus_model::{HubOptions, Model};
use dissensus_store::Size;
use dissensus_tensor::{Matrix, available_memory};
use tch::Device;

use self::place::Place;
use crate::{Dictionary, Error, Sites, SparseCoder};

/// Where a set keeps the dictionary of layer N.
const LAYER_FOLDERS: [&str; 19] = [
    "blocks.N",
    "blocks.N.hook_resid_pre",
    "blocks.N.hook_resid_post",
    "layers.N",
    "layers.N.mlp",
    "h.N",
    "h.N.mlp",
    "layers.N.self_attn",
    "layers.N.attention",
    "h.N.attn",
    "model.layers.N",
    "model.layers.N.mlp",
    "model.layers.N.self_attn",
    "gpt_neox.layers.N",
    "gpt_neox.layers.N.mlp",
    "transformer.h.N",
    "transformer.h.N.mlp",
    "layers.N/seed0",
    "layers.N.mlp/seed0",
];
/// The first two may lie in such a folder.
const WEIGHT_FILES: [&str; 8] = [
    saelens::WEIGHTS,
    sparsify::WEIGHTS,
    "params.safetensors",
    "params.npz",
    "layer_N.safetensors",
    dictionary_learning::WEIGHTS,
    llama_scope::WEIGHTS,
    "layerN.sae.pt",
];

/// What a dictionary's files may leave unsaid.
#[derive(Debug, Clone, Default)]
pub struct OpenOptions {
    /// The layer, where the path holds several or has `{layer}` in it.
    pub layer: Option<usize>,
    /// The input scale of an SAELens dictionary that has not had it folded in.
    pub scale: Option<f64>,
    /// Forget which model it was made for, so that any model of the right widths will do.
    pub any_model: bool,
    /// How to reach the Hub.
    pub hub: HubOptions,
}

impl Dictionary {
    /// Opens a folder, a file, or `hf://owner/repo/path` with an optional `?revision=…`, fetching
    /// only the layer wanted. The two large matrices stay in their mapped file, unless they take no more
    /// than a quarter of a GPU.
    pub fn open(path: &str, options: &OpenOptions, device: Device) -> Result<Self, Error> {
        let dictionary = Self::open_mapped(path, options, device)?;
        if available_memory(device).is_none_or(|all| dictionary.bytes_to_hold() <= all / 4) {
            dictionary.matrices().into_iter().try_for_each(Matrix::hold)?;
        }
        Ok(dictionary)
    }

    /// The same on a model's device, where a GPU holds the matrices if the model's memory has room to spare. It also takes
    /// from the model any biases that were folded away when the dictionary was trained.
    pub fn open_beside(path: &str, options: &OpenOptions, model: &Model) -> Result<Self, Error> {
        let mut dictionary = Self::open_mapped(path, options, model.placement().device)?;
        if let Some(folded) = dictionary.folded.take() {
            dictionary.card.sites_in(model)?;
            dictionary.shift = Some(folded.in_model(model, dictionary.card.widths[0])?);
        }
        dictionary.hold(model)?;
        Ok(dictionary)
    }

    fn open_mapped(path: &str, options: &OpenOptions, device: Device) -> Result<Self, Error> {
        let (place, file) = locate(path, options)?;
        let mut dictionary = match file.as_deref() {
            None
            | Some(
                "cfg.json"
                | "config.json"
                | "config.yaml"
                | llama_scope::CONFIG
                | saelens::WEIGHTS
                | sparsify::WEIGHTS,
            ) => in_folder(&place, options, device)?,
            Some("final.safetensors") => in_folder(&place.parent()?.unwrap_or(place), options, device)?,
            Some(file) if file.ends_with(qwen_scope::ENDING) => qwen_scope::open(&place, file, device)?,
            Some(file) if file.ends_with(".pt") => in_torch_file(&place, file, options, device)?,
            Some(file) if file.starts_with("params.") || file.ends_with(".npz") => {
                gemma_scope::open(&place, file, device)?
            }
            Some(file) => circuit_tracer::open_file(&place, file, options, device)?,
        };
        let card = &mut dictionary.card;
        if let (Some(wanted), Some(found)) = (options.layer, card.sites.clone().ok().and_then(Sites::layer))
            && wanted != found
        {
            return Err(Error::WrongLayer { name: card.name.clone(), found, wanted });
        }
        if options.any_model {
            (card.model, card.model_fingerprint) = (None, None);
        }
        Ok(dictionary)
    }

    /// The file of weights that [`open`](Self::open) would fetch, and its size, if it has a usual name. Only a set's config is fetched.
    pub fn survey(path: &str, options: &OpenOptions) -> Result<Option<(String, Size)>, Error> {
        let (place, file) = locate(path, options)?;
        let named = file.filter(|file| !file.ends_with(".json") && !file.ends_with(".yaml"));
        let listed = match (&named, options.layer) {
            (None, Some(layer)) => circuit_tracer::listed(&place, layer, &options.hub)?,
            _ => None,
        };
        let (place, names) = match (listed, named) {
            (Some((place, file)), _) => (place, vec![file]),
            (None, Some(file)) => (place, vec![file]),
            (None, None) => (place, usual_files(options.layer.unwrap_or(0))),
        };
        for name in &names {
            if let Some(size) = place.size(name)? {
                return Ok(Some((format!("{}/{name}", place.name()), size)));
            }
        }
        place.confirm_absent(&names).map(|()| None)
    }
}

fn locate(path: &str, options: &OpenOptions) -> Result<(Place, Option<String>), Error> {
    match options.layer {
        Some(layer) => Place::parse(&path.replace("{layer}", &layer.to_string()), &options.hub),
        None => Place::parse(path, &options.hub),
    }
}

/// Where in a folder the layouts keep a layer's weights.
fn usual_files(layer: usize) -> Vec<String> {
    let nested = LAYER_FOLDERS
        .iter()
        .flat_map(|folder| WEIGHT_FILES[..2].iter().map(move |file| format!("{folder}/{file}")));
    let names = WEIGHT_FILES.map(String::from).into_iter().chain(nested);
    names.map(|name| name.replace('N', &layer.to_string())).collect()
}

fn in_folder(place: &Place, options: &OpenOptions, device: Device) -> Result<Dictionary, Error> {
    if place.find("cfg.json")?.is_some() {
        let is_sparsify = place.find(saelens::WEIGHTS)?.is_none() && place.find(sparsify::WEIGHTS)?.is_some();
        return if is_sparsify {
            sparsify::open(place, device)
        } else {
            saelens::open(place, options, device)
        };
    }
    for file in ["params.safetensors", "params.npz"] {
        if place.find(file)?.is_some() {
            return gemma_scope::open(place, file, device);
        }
    }
    if place.find(llama_scope::CONFIG)?.is_some() {
        return llama_scope::open(place, [llama_scope::CONFIG, llama_scope::WEIGHTS], options, device);
    }
    if place.find("config.json")?.is_some() {
        if place.find(dictionary_learning::WEIGHTS)?.is_some() {
            return dictionary_learning::open(place, dictionary_learning::WEIGHTS, device);
        }
        if place.find(saelens::WEIGHTS)?.is_some() {
            return llama_scope::open(place, ["config.json", saelens::WEIGHTS], options, device);
        }
    }
    let not_found = || {
        place.confirm_absent(&usual_files(options.layer.unwrap_or(0)))?;
        Err(Error::NotFound { place: place.name(), layer: options.layer })
    };
    let Some(layer) = options.layer else { return not_found() };
    if let Some(dictionary) = circuit_tracer::open_layer(place, layer, options, device)? {
        return Ok(dictionary);
    }
    let of_qwen = format!("layer{layer}{}", qwen_scope::ENDING);
    if place.find(&of_qwen)?.is_some() {
        return qwen_scope::open(place, &of_qwen, device);
    }
    let mut found = Vec::new();
    for folder in LAYER_FOLDERS {
        let inner = place.child(&folder.replace('N', &layer.to_string()));
        let other_seed = folder
            .strip_suffix("seed0")
            .map(|module| place.child(&format!("{module}seed1").replace('N', &layer.to_string())));
        if inner.find("cfg.json")?.is_some() {
            found.push(inner);
            found.extend(
                other_seed
                    .map(|other| other.find("cfg.json").map(|file| file.map(|_| other)))
                    .transpose()?
                    .flatten(),
            );
        }
    }
    match &found[..] {
        [] => not_found(),
        [inner] => in_folder(inner, options, device),
        several => {
            let found = several
                .iter()
                .map(|inner| inner.name().replacen(&format!("{}/", place.name()), "", 1))
                .collect::<Vec<_>>()
                .join(", ");
            Err(Error::Ambiguous { place: place.name(), layer, found })
        }
    }
}

fn in_torch_file(
    place: &Place,
    file: &str,
    options: &OpenOptions,
    device: Device,
) -> Result<Dictionary, Error> {
    // One published set has folders that are named like such files.
    if place.find(file)?.is_none() {
        return in_folder(&place.child(file), options, device);
    }
    match place.find(&attention_saes::config_of(file))? {
        Some(_) => attention_saes::open(place, file, device),
        None => dictionary_learning::open(place, file, device),
    }
}

/// The number that follows the last `marker` in a name.
fn number_after(name: &str, marker: &str) -> Option<usize> {
    name.rsplit_once(marker)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
