//! Saving a dictionary of ours, in SAELens's layout with our notes in its metadata.

use std::collections::BTreeMap;
use std::path::Path;

use dissensus_store::{sha256, sha256_of_file};
use dissensus_tensor::{Layout, TensorWriter, to_vec};
use serde_json::{Value, json};

use super::place::read_config;
use super::saelens::{FORMAT_VERSION, WEIGHTS};
use crate::{Error, Parameters, Sites, Sparsity};

impl Parameters {
    /// Writes a folder that SAELens opens. `notes`, an object, is kept under `metadata.dissensus`.
    pub fn save(&self, folder: &Path, sites: Sites, model: &str, mut notes: Value) -> Result<(), Error> {
        if !notes.is_object() && !notes.is_null() {
            let what = "a note that is not a JSON object".into();
            return Err(Error::Unsupported { name: folder.display().to_string(), what });
        }
        let ((features, inputs), (_, outputs)) = (self.encoder.size2()?, self.decoder.size2()?);
        let mut tensors =
            vec![("b_enc", &self.encoder_bias), ("W_dec", &self.decoder), ("b_dec", &self.decoder_bias)];
        let encoder = self.encoder.f_tr()?;
        tensors.push(("W_enc", &encoder));
        notes["format_version"] = FORMAT_VERSION.into();
        let mut config = json!({
            "d_in": inputs,
            "d_sae": features,
            "dtype": "float32",
            "device": "cpu",
            "apply_b_dec_to_input": false,
            "normalize_activations": "none",
            // Without a version of 6 or more, SAELens drops the metadata.
            "metadata": {"sae_lens_version": "6.0.0", "model_name": model, "hook_name": sites.input.to_string(), "dissensus": notes},
        });
        let mut architecture = match &self.sparsity {
            Sparsity::JumpRelu(threshold) => {
                tensors.push(("threshold", threshold));
                "jumprelu".to_owned()
            }
            Sparsity::TopK(k) => {
                config["k"] = json!(k);
                "topk".to_owned()
            }
        };
        if sites.input != sites.output {
            architecture += "_transcoder";
            (config["d_out"], config["metadata"]["hook_name_out"]) =
                (json!(outputs), json!(sites.output.to_string()));
        }
        config["architecture"] = architecture.into();

        let weights = folder.join(WEIGHTS);
        let mut writer = TensorWriter::create(
            &weights,
            tensors.iter().map(|(name, tensor)| Layout::like(*name, tensor)).collect(),
            &BTreeMap::new(),
        )?;
        for (name, tensor) in tensors {
            for (index, rows) in tensor.f_split(256, 0)?.iter().enumerate() {
                writer.write(name, 256 * index, &to_vec(rows)?)?;
            }
        }
        writer.finish()?;
        config["metadata"]["dissensus"]["checksum"] = checksum(&config, &weights)?.into();
        // Last, so that a folder with a config is complete.
        Ok(dissensus_store::write_atomically(&folder.join("cfg.json"), format!("{config:#}\n").as_bytes())?)
    }
}

/// Of a config that does not hold it yet, and of the weights.
fn checksum(config: &Value, weights: &Path) -> Result<String, Error> {
    Ok(sha256(format!("{config} {}", sha256_of_file(weights)?).as_bytes()))
}

/// Whether a config and its weights still have the checksum that it records, if it records one.
pub(super) fn is_unchanged(config: &Value, weights: &Path) -> Result<Option<bool>, Error> {
    let mut config = config.clone();
    let notes = config.pointer_mut("/metadata/dissensus").and_then(Value::as_object_mut);
    let Some(recorded) = notes.and_then(|notes| notes.shift_remove("checksum")) else { return Ok(None) };
    Ok(Some(recorded == checksum(&config, weights)?))
}

/// The notes of a dictionary that was saved here and is unchanged; null for any other. `None` if the folder holds none.
pub(crate) fn notes_in(folder: &Path) -> Option<Value> {
    let file = folder.join("cfg.json");
    let notes = || {
        let mut config = read_config::<Value>(&file, false).ok()?;
        is_unchanged(&config, &folder.join(WEIGHTS)).ok()??.then(|| config["metadata"]["dissensus"].take())
    };
    file.exists().then(|| notes().unwrap_or_default())
}
