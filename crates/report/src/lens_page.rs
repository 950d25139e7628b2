//! The page of `lens read`: layers by tokens.

use std::path::Path;

use serde::Serialize;

use crate::{Error, templates};

/// Some prompts read through a lens.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct LensPage {
    /// A line that says where it comes from.
    pub facts: String,
    /// Whether the lens is the logit lens, so that it has no baseline but itself.
    pub is_logit_lens: bool,
    /// The blocks that were read, ascending.
    pub layers: Vec<usize>,
    /// The words kept in each cell.
    pub top: usize,
    /// Token ids with their texts. Words below are indices into this.
    pub words: Vec<(u32, String)>,
    /// The token that is pinned when the page opens.
    pub pinned: Option<u32>,
    /// The prompts.
    pub prompts: Vec<GridPrompt>,
}

/// One prompt's grid.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GridPrompt {
    /// Whole characters, each run with its number of tokens.
    pub pieces: Vec<(String, usize)>,
    /// The words whose rank is known in every cell.
    pub ranked: Vec<u32>,
    /// Through the lens, and through the logit lens.
    pub views: [GridView; 2],
}

/// Arrays of `[position, layer, …]`, flattened.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GridView {
    /// The likeliest words.
    pub top: Vec<u32>,
    /// Their probabilities, in thousandths.
    pub per_mille: Vec<u16>,
    /// For each ranked word, how many are likelier.
    pub ranks: Vec<u32>,
}

/// Writes the grids as one page that needs no network.
pub fn write_lens_page(grids: &LensPage, file: &Path) -> Result<(), Error> {
    let context = minijinja::context! {
        title => "The words that the model leans toward",
        facts => grids.facts,
        software => dissensus_store::SOFTWARE,
        data => templates::script_data(grids),
        script => include_str!("../assets/lens-page.js"),
    };
    let html = templates::render("lens-page.html", context)?;
    Ok(dissensus_store::write_atomically(file, html.as_bytes())?)
}
