//! What `Parameters::save` writes, and what becomes of it afterwards.

use std::fs;
use std::path::Path;

use dissensus_dict::{Error, Parameters, Sparsity, Target};
use serde_json::{Value, json};

use crate::{noise, open};

fn save(folder: &Path, notes: Value) -> Result<(), Error> {
    let parameters = Parameters {
        encoder: noise(&[4, 6], 1),
        encoder_bias: noise(&[4], 2),
        decoder: noise(&[4, 5], 3),
        decoder_bias: noise(&[5], 4),
        sparsity: Sparsity::TopK(1),
    };
    parameters.save(folder, Target::Transcoder.sites(0), "gpt2", notes)
}

fn edit_config(folder: &Path, edit: impl FnOnce(&mut Value)) {
    let file = folder.join("cfg.json");
    let mut config = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    edit(&mut config);
    fs::write(file, config.to_string()).unwrap();
}

#[test]
fn notes_that_are_no_object_are_refused() {
    let saved = save(tempfile::tempdir().unwrap().path(), "a remark".into());
    assert!(saved.unwrap_err().to_string().contains("not a JSON object"));
}

#[test]
fn one_flipped_bit_of_a_weight_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), json!({})).unwrap();
    let file = folder.path().join("sae_weights.safetensors");
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 0x80;
    fs::write(file, bytes).unwrap();
    assert!(matches!(open(folder.path(), None), Err(Error::Changed { .. })));
}

#[test]
fn an_edited_config_opens_once_its_checksum_is_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let l0 = || open(folder.path(), None).map(|dictionary| dictionary.card.declared_l0);
    save(folder.path(), json!({"rate": 0.1 + 0.2})).unwrap();
    // White space is no change.
    edit_config(folder.path(), |_| {});
    assert_eq!(l0().unwrap(), Some(1.0));

    edit_config(folder.path(), |config| config["k"] = 3.into());
    assert!(matches!(l0(), Err(Error::Changed { .. })));
    edit_config(folder.path(), |config| {
        config["metadata"]["dissensus"].as_object_mut().unwrap().remove("checksum");
    });
    assert_eq!(l0().unwrap(), Some(3.0));
}
