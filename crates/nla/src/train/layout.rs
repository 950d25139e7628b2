//! The prompts of a pair trained here, and the files beside its weights, in the published layout.

use std::path::Path;

use dissensus_model::{ChatOptions, Message, Model, Tokenizer};
use dissensus_store::{is_vacant, public_name, write_atomically};
use dissensus_tensor::{Layout, TensorWriter, to_vec};
use serde_json::json;
use tch::Tensor;

use super::WarmStart;
use crate::verbalizer::{self, TAGS};
use crate::{Error, reconstructor, sidecar};

const VERBALIZER: [&str; 2] = ["Describe<concept>", "</concept>"];
const RECONSTRUCTOR: [&str; 2] = ["<text>", "</text><summary>"];
const MARKERS: &str = "㈎㈜㎡§¶†¤¦¬^~|";
/// All that these prompts spell, for a tokenizer that is made to measure.
pub(crate) const SPELLINGS: [&str; 9] =
    ["Describe", "<concept>", "㈎", "</concept>", "<text>", "</text>", "<summary>", TAGS[0], TAGS[1]];

pub(super) struct Prompts {
    pub verbalizer: Vec<u32>,
    pub marker: usize,
    character: String,
    /// What ends the assistant's turn.
    pub stop: u32,
}

pub(crate) fn check_vacant(folder: &Path) -> Result<(), Error> {
    if is_vacant(folder) { Ok(()) } else { Err(Error::Occupied { folder: folder.to_owned() }) }
}

impl Prompts {
    pub(super) fn choose(target: &Model) -> Result<Self, Error> {
        let tokenizer = target.tokenizer()?;
        let reply = Message { role: "assistant".into(), content: "A".into() };
        let turns = tokenizer.encode_chat(&[Message::user("A"), reply], ChatOptions::default())?.ids;
        let stop = turns
            .into_iter()
            .rfind(|&id| tokenizer.is_special(id))
            .ok_or(dissensus_model::Error::NoChatTemplate)?;
        for character in MARKERS.chars().map(String::from) {
            let (id, ids) = (
                tokenizer.single_token(&character)?,
                verbalizer::prompt(tokenizer, VERBALIZER.join(&character))?,
            );
            if let [marker] = (1..ids.len() - 1).filter(|&at| Some(ids[at]) == id).collect::<Vec<_>>()[..] {
                return Ok(Self { verbalizer: ids, marker, character, stop });
            }
        }
        Err(Error::NoMarker)
    }

    pub(super) fn for_reconstructor(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>, Error> {
        Ok(tokenizer.encode_around(RECONSTRUCTOR[0], text.trim(), RECONSTRUCTOR[1])?.ids)
    }

    /// The verbalizer's sidecar comes last, so that a folder with one is whole.
    pub(super) fn save(
        &self,
        run: &WarmStart<'_>,
        head: &Tensor,
        length: f64,
        is_toy: bool,
        folder: &Path,
    ) -> Result<(), Error> {
        let file = folder.join("ar").join(reconstructor::HEAD);
        let mut writer =
            TensorWriter::create(&file, vec![Layout::like("weight", head)], &Default::default())?;
        writer.write("weight", 0, &to_vec(head)?)?;
        writer.finish()?;
        write_atomically(
            &folder.join("generation_config.json"),
            json!({"eos_token_id": self.stop}).to_string().as_bytes(),
        )?;

        let (target, ids) = (run.target, &self.verbalizer);
        let mut keys = json!({
            "kind": "nla_model",
            "schema_version": 2,
            "role": "ar",
            "stage": "sft",
            "d_model": target.config().width(),
            "extraction_layer_index": run.layer,
            "extraction": {"injection_scale": length, "mse_scale": "sqrt_d_model"},
            "tokens": {
                "injection_char": self.character,
                "injection_token_id": ids[self.marker],
                "injection_left_neighbor_id": ids[self.marker - 1],
                "injection_right_neighbor_id": ids[self.marker + 1],
                "critic_suffix_ids": Self::for_reconstructor(target.tokenizer()?, "A")?.last().map(|last| [last]),
            },
            "prompt_templates": {"av": VERBALIZER.join("{injection_char}"), "ar": RECONSTRUCTOR.join("{explanation}")},
            "training": run.schedule,
            "dissensus": {
                "format_version": sidecar::FORMAT_VERSION,
                "software": dissensus_store::SOFTWARE,
                "toy": is_toy,
                "target": [public_name(target.name()), target.identity()?.fingerprint],
            },
        });
        for (role, folder) in [("ar", folder.join("ar")), ("av", folder.to_owned())] {
            keys["role"] = role.into();
            let file = folder.join(sidecar::FILE);
            let text = serde_yaml_ng::to_string(&keys)
                .map_err(|source| Error::Yaml { file: file.clone(), source })?;
            write_atomically(&file, text.as_bytes())?;
        }
        Ok(())
    }
}
