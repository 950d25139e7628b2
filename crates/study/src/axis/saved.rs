//! `axis.safetensors`: the axis, with all that it takes to place a new passage on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use dissensus_stats::{Axis, Verdict};
use dissensus_store::sha256;
use ndarray::ArrayView2;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::partings::mean;
use super::terms::Terms;
use crate::{AxisResult, Error, FORMAT_VERSION, Findings, ModelCard, Prompts, Reading, Study};

const TENSOR: &str = "axis";
/// One key, since several would be written in no fixed order.
const METADATA: &str = "provenance";
/// Far more than any axis takes, and far less than the weights that might be named by mistake.
const MAX_BYTES: u64 = 64 << 20;

/// An axis that was fitted on all of a study's questions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedAxis {
    format_version: u32,
    /// The id of the run that made it.
    pub run: String,
    /// The model whose states it reads.
    pub model: ModelCard,
    /// The reading that it is in.
    pub reading: Reading,
    /// The block whose output it reads.
    pub layer: usize,
    /// How its test ended.
    pub verdict: Verdict,
    /// Its nested AUC.
    pub auc: f64,
    /// The stance toward which it points.
    pub toward: String,
    /// The direction, at unit length.
    #[serde(skip)]
    pub direction: Vec<f32>,
    pub(super) prompts: Prompts,
    pub(super) passages_alone: bool,
    pub(super) deviation: f64,
    pub(super) terms: Terms,
    /// Each term's effect on a projection.
    pub(super) effects: BTreeMap<String, f64>,
    /// The mean position of each of the study's questions, before any is taken off.
    pub(super) centres: BTreeMap<String, f64>,
}

impl Study {
    pub(super) fn saved_axis(
        &self,
        findings: &Findings,
        result: &AxisResult,
        axis: &Axis,
        states: ArrayView2<'_, f32>,
    ) -> SavedAxis {
        let rows = states.rows().into_iter().zip(&self.axis.rows);
        let positions: Vec<f64> = rows.map(|(state, row)| axis.place(state, &row.terms)).collect();
        let centre =
            |(question, members): (&str, Vec<usize>)| (question.to_owned(), mean(&members, &positions));
        SavedAxis {
            format_version: FORMAT_VERSION,
            run: findings.results.provenance.id.clone(),
            model: findings.results.provenance.model.clone(),
            reading: result.reading,
            layer: result.layer,
            verdict: result.verdict,
            auc: result.auc,
            toward: result.toward.clone(),
            direction: axis.direction.to_vec(),
            prompts: self.prompts.clone(),
            passages_alone: self.settings.passages_alone,
            deviation: axis.deviation,
            terms: self.axis.terms.clone(),
            effects: axis
                .effects
                .iter()
                .map(|&(term, effect)| (self.axis.names[term].clone(), effect))
                .collect(),
            centres: self.corpus.questions().into_iter().map(centre).collect(),
        }
    }
}

impl SavedAxis {
    /// The file's content.
    pub fn to_bytes(&self) -> std::io::Result<Vec<u8>> {
        let bytes: Vec<u8> = self.direction.iter().flat_map(|value| value.to_le_bytes()).collect();
        let mut notes = serde_json::to_value(self)?;
        notes["checksum"] = checksum(&notes, &bytes).into();
        let metadata = Some([(METADATA.to_owned(), notes.to_string())].into());
        TensorView::new(Dtype::F32, vec![self.direction.len()], &bytes)
            .and_then(|view| safetensors::serialize([(TENSOR, view)], metadata))
            .map_err(std::io::Error::other)
    }

    /// The model to score with and its revision: the one that is `given`, or else the axis's own, at its commit. A local
    /// model is known only by its folder's name, which must not be sought on the Hub.
    pub fn model_to_open(&self, given: Option<String>) -> Result<(String, Option<String>), Error> {
        let ModelCard { name, commit, .. } = &self.model;
        match given {
            Some(given) if given != *name => Ok((given, None)),
            None if commit.is_none() && !Path::new(name).is_dir() => {
                Err(Error::LocalModel { name: name.clone() })
            }
            _ => Ok((name.clone(), commit.clone())),
        }
    }

    /// The file that a path names: itself, or the `axis.safetensors` in a study's output folder.
    pub fn file_at(path: &Path) -> PathBuf {
        if path.is_dir() { path.join("axis.safetensors") } else { path.to_owned() }
    }

    /// Opens an `axis.safetensors`, or the one in a study's output folder.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = &Self::file_at(path);
        let refuse = |problem: &str| Error::NotAnAxis { file: file.to_owned(), problem: problem.to_owned() };
        if fs::metadata(file).map_err(dissensus_store::Error::io("read", file))?.len() > MAX_BYTES {
            return Err(refuse("it is over 64 MB"));
        }
        let bytes = fs::read(file).map_err(dissensus_store::Error::io("read", file))?;
        let unreadable = |_| refuse("it is no whole safetensors file");
        let tensors = SafeTensors::deserialize(&bytes).map_err(unreadable)?;
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(unreadable)?;
        let (Ok(tensor), Some(notes)) =
            (tensors.tensor(TENSOR), header.metadata().as_ref().and_then(|all| all.get(METADATA)))
        else {
            return Err(refuse("it lacks the tensor \"axis\" or its provenance"));
        };
        let invalid = |error: serde_json::Error| refuse(&format!("its provenance cannot be read ({error})"));
        let mut notes: serde_json::Value = serde_json::from_str(notes).map_err(invalid)?;
        if let Some(found) = notes["format_version"].as_u64().filter(|&found| found > FORMAT_VERSION.into()) {
            return Err(Error::Version { file: file.to_owned(), found, known: FORMAT_VERSION });
        }
        let recorded = notes.as_object_mut().and_then(|notes| notes.shift_remove("checksum"));
        if recorded != Some(checksum(&notes, tensor.data()).into()) {
            return Err(refuse("it has changed since it was written"));
        }
        let direction = tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        Ok(Self { direction, ..serde_json::from_value(notes).map_err(invalid)? })
    }
}

/// Of notes that do not hold it yet, and of the direction.
fn checksum(notes: &serde_json::Value, direction: &[u8]) -> String {
    sha256(&[notes.to_string().as_bytes(), direction].concat())
}
