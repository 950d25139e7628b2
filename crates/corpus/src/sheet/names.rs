//! The passages from which features are named, and the names.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::table::written::{SOURCE_COLUMN, VERSION_COLUMN, check_version, unguarded};
use crate::table::{Column, Table};
use crate::{Encoding, Error, Place, label};

/// One feature's passages, each as its question and its text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FeatureExamples {
    /// The feature's label, which judges do not see.
    pub feature: String,
    /// Those from which it is named.
    pub shown: Vec<[String; 2]>,
    /// Others, on which the name is tried, each with whether the feature fires there.
    pub tried: Vec<([String; 2], bool)>,
}

/// What a judge called a feature, and how well that picks out its passages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FeatureName {
    /// The feature's label.
    pub feature: String,
    /// The name, in a line.
    pub name: String,
    /// Who gave it.
    pub judge: String,
    /// The mean of the shares of firing and of silent passages that the judge told right from the name alone.
    pub detection: Option<f64>,
    /// The same with another feature's name. Chance is a half.
    pub shuffled: Option<f64>,
    /// What the table says made the name.
    pub source: Option<String>,
}

impl FeatureName {
    /// The feature's label, the same however it was typed or saved: `12.0` is `12`.
    pub fn key(&self) -> String {
        label::stance_key(&self.feature)
    }
}

impl FeatureExamples {
    /// What the column `role` holds for a passage that is shown, one that is tried and fires, and one that is silent.
    pub const ROLES: [&str; 3] = ["shown", "firing", "silent"];
}

/// Reads a table with the columns `feature`, `role`, `question` and `text`. Features come in order of first appearance.
pub fn read_feature_examples(file: &Path, encoding: Encoding) -> Result<Vec<FeatureExamples>, Error> {
    let [feature, role, question, text] = ["feature", "role", "question", "text"].map(Column::required);
    let (mut features, mut index) = (Vec::<FeatureExamples>::new(), HashMap::new());
    for (at, [cells @ .., version]) in
        Table::read(file, encoding, [feature, role, question, text, VERSION_COLUMN])?.rows
    {
        check_version(&at, version)?;
        let [feature, value, question, text] =
            cells.map(|cell| unguarded(&cell.unwrap_or_default()).to_owned());
        if feature.is_empty() || text.is_empty() {
            return Err(Error::Blank { at, column: if feature.is_empty() { "feature" } else { "text" } });
        }
        let position = *index.entry(label::key(&feature)).or_insert(features.len());
        features
            .extend((position == features.len()).then(|| FeatureExamples { feature, ..Default::default() }));
        match FeatureExamples::ROLES.iter().position(|role| *role == label::key(&value)) {
            Some(0) => features[position].shown.push([question, text]),
            Some(role) => features[position].tried.push(([question, text], role == 1)),
            None => return Err(Error::Cell { at, column: "role", value, wanted: "shown, firing or silent" }),
        }
    }
    Ok(features)
}

/// Reads a table with the columns `feature`, `name` and `judge`, and optionally `detection` and `shuffled`. Rows
/// without a name are left out.
pub fn read_feature_names(file: &Path, encoding: Encoding) -> Result<Vec<FeatureName>, Error> {
    let [feature, name, judge] = ["feature", "name", "judge"].map(Column::required);
    let [detection, shuffled] = ["detection", "shuffled"].map(|name| Column { name, required: false });
    let columns = [feature, name, judge, detection, shuffled, SOURCE_COLUMN, VERSION_COLUMN];
    let mut names = Vec::new();
    for (at, [feature, name, judge, detection, shuffled, source, version]) in
        Table::read(file, encoding, columns)?.rows
    {
        check_version(&at, version)?;
        let [feature, name, judge] =
            [feature, name, judge].map(|cell| unguarded(&cell.unwrap_or_default()).to_owned());
        if label::is_missing(&name) {
            continue;
        }
        if feature.is_empty() || judge.is_empty() {
            return Err(Error::Blank { at, column: if feature.is_empty() { "feature" } else { "judge" } });
        }
        let (detection, shuffled) = (share(&at, "detection", detection)?, share(&at, "shuffled", shuffled)?);
        names.push(FeatureName { feature, name, judge, detection, shuffled, source });
    }
    Ok(names)
}

fn share(at: &Place, column: &'static str, cell: Option<String>) -> Result<Option<f64>, Error> {
    let Some(value) = cell.filter(|cell| !label::is_missing(cell)) else { return Ok(None) };
    match label::stance_key(&value).parse() {
        Ok(share @ 0.0..=1.0) => Ok(Some(share)),
        _ => Err(Error::Cell { at: at.clone(), column, value, wanted: "a number from 0 to 1" }),
    }
}
