//! Facts about passages that a comparison may adjust for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Corpus, Error, Passage, date};

/// An optional control.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Control {
    /// Whether two passages differ in genre.
    Genre,
    /// The years between them.
    Date,
}

impl Control {
    /// How far apart two passages are in this respect; `None` if it is unknown for either.
    pub fn gap(self, a: &Passage, b: &Passage) -> Option<f64> {
        match self {
            Self::Genre => Some(f64::from(a.genre.as_ref()? != b.genre.as_ref()?)),
            Self::Date => Some(f64::from(a.year()?.abs_diff(b.year()?))),
        }
    }

    /// Whether it is known for a passage.
    pub fn is_known(self, passage: &Passage) -> bool {
        self.gap(passage, passage).is_some()
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Genre => "genre",
            Self::Date => "date",
        })
    }
}

impl Corpus {
    /// The optional controls that a study of this corpus applies.
    pub fn controls(&self) -> &[Control] {
        &self.controls
    }

    /// Sets the optional controls. Some passage must have each, and every date must then be readable.
    /// Add works first, since passages inherit from them.
    pub fn with_controls(mut self, controls: &[Control]) -> Result<Self, Error> {
        self.controls = controls.to_vec();
        self.controls.sort_unstable();
        self.controls.dedup();
        for (passage, at) in
            self.passages.iter().zip(&self.places).filter(|_| controls.contains(&Control::Date))
        {
            if let Some(date) =
                passage.date.as_ref().filter(|date| passage.year().is_none() && !date::is_unknown(date))
            {
                return Err(Error::UnreadableDate {
                    at: at.clone(),
                    date: date.clone(),
                    work: passage.work.clone(),
                });
            }
        }
        match controls.iter().find(|control| !self.passages.iter().any(|passage| control.is_known(passage))) {
            Some(&control) => Err(Error::NothingToControl { control }),
            None => Ok(self),
        }
    }
}
