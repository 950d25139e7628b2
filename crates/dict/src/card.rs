//! What a dictionary says of how it must be used.

use dissensus_model::{Family, Model, Point, Site};

use crate::Error;

const FAMILIES: [(&str, Family); 7] = [
    ("gemma3", Family::Gemma3),
    ("gemma2", Family::Gemma2),
    ("qwen3", Family::Qwen3),
    ("qwen2", Family::Qwen2),
    ("llama", Family::Llama),
    ("smollm", Family::Llama),
    ("gpt2", Family::Gpt2),
];

/// Where a dictionary reads, and what it predicts. They are one site for an autoencoder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sites {
    /// What it reads.
    pub input: Site,
    /// What it predicts.
    pub output: Site,
}

/// A dictionary's origin, size and sites.
#[derive(Debug, Clone, PartialEq)]
pub struct Card {
    /// Where it was read from.
    pub name: String,
    /// Its number of features.
    pub features: usize,
    /// The widths of its input and its output.
    pub widths: [usize; 2],
    /// Its sites, or why they are unknown. It can encode and decode without them.
    pub sites: Result<Sites, String>,
    /// The model that it was made for, as its files call it.
    pub model: Option<String>,
    /// That model's fingerprint, for a dictionary trained here.
    pub model_fingerprint: Option<String>,
    /// The mean number of active features that it declares.
    pub declared_l0: Option<f64>,
}

impl Sites {
    pub(crate) fn in_block(block: usize, input: Point, output: Point) -> Self {
        Self { input: Site::Block(block, input), output: Site::Block(block, output) }
    }

    /// The block that it reads.
    pub fn layer(self) -> Option<usize> {
        if let Site::Block(block, _) = self.input { Some(block) } else { None }
    }
}

impl Card {
    /// The dictionary's sites, if it was made for this model.
    ///
    /// A model from the Hub must have the right name. A folder's name may be anything, so it must be
    /// of the right family, unless the dictionary knows its model's fingerprint. Widths must always fit.
    pub fn sites_in(&self, model: &Model) -> Result<Sites, Error> {
        let name = self.name.clone();
        let sites = self.sites.clone().map_err(|why| Error::UnknownSites { name: name.clone(), why })?;
        if sites.output < sites.input {
            return Err(Error::UnknownSites {
                name,
                why: format!("it predicts {} from the later {}", sites.output, sites.input),
            });
        }
        if let Some(made_for) = self.model.clone().filter(|made_for| !self.is_for(made_for, model)) {
            return Err(Error::WrongModel { name, made_for, model: model.name().to_owned() });
        }
        for (site, expected) in [sites.input, sites.output].into_iter().zip(self.widths) {
            let found = model.config().width_at(site)?;
            if found != expected {
                return Err(Error::WrongWidth {
                    name,
                    site,
                    expected,
                    found,
                    model: model.name().to_owned(),
                });
            }
        }
        Ok(sites)
    }

    /// True unless the two are known to be for different models.
    pub(crate) fn is_for_the_model_of(&self, other: &Self) -> bool {
        match (&self.model_fingerprint, &other.model_fingerprint, &self.model, &other.model) {
            (Some(a), Some(b), ..) => a == b,
            (.., Some(a), Some(b)) => {
                let [a, b] = [a, b].map(|name| plain_name(name));
                // A bare family name fits any size.
                let is_family_of = |a: &str, b: &str| {
                    a != "gpt2" && b.starts_with(a) && FAMILIES.iter().any(|(prefix, _)| *prefix == a)
                };
                a == b || is_family_of(&a, &b) || is_family_of(&b, &a)
            }
            _ => true,
        }
    }

    fn is_for(&self, made_for: &str, model: &Model) -> bool {
        let (wanted, found) = (plain_name(made_for), plain_name(model.name()));
        let family_of = |name: &str| FAMILIES.iter().find(|(prefix, _)| name.starts_with(prefix));
        match &self.model_fingerprint {
            Some(ours) if model.identity().is_ok_and(|identity| identity.fingerprint == *ours) => true,
            Some(_) => model.commit().is_some() && wanted == found,
            // A folder named like a published model is taken at its word; a bare family name fits any size.
            None if family_of(&wanted).is_none_or(|(prefix, _)| *prefix != wanted || wanted == "gpt2")
                && (model.commit().is_some()
                    || family_of(&found).is_some_and(|(prefix, _)| {
                        found[prefix.len()..].contains(|c: char| c.is_ascii_digit())
                    })) =>
            {
                wanted == found
            }
            None => family_of(&wanted).is_none_or(|(_, family)| *family == model.config().family()),
        }
    }
}

/// One spelling for `google/gemma-3-1b-pt`, `gemma-v3-1b` and their like.
fn plain_name(name: &str) -> String {
    let name =
        name.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_lowercase().replace("-v3", "-3");
    let name = name.trim_start_matches("meta-").trim_end_matches("-pt").trim_end_matches("-small");
    name.chars().filter(char::is_ascii_alphanumeric).collect()
}
