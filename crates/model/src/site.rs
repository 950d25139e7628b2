//! The places where activations can be read and changed.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A place in the forward pass, spelled as in TransformerLens. Sites order by depth.
///
/// ```
/// # use dissensus_model::{Point, Site};
/// assert_eq!("blocks.3.hook_resid_post".parse::<Site>()?, Site::Block(3, Point::ResidPost));
/// assert!("blocks.3.hook_resid".parse::<Site>().is_err());
/// # Ok::<(), dissensus_model::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    /// `hook_embed`: the token embeddings, with Gemma's scale and without GPT-2's positions.
    Embed,
    /// `blocks.N.…`: a point in a block, counted from 0.
    Block(usize, Point),
    /// `logits`: the model's output, after any soft cap.
    Logits,
}

/// A place within a block, in the order of computation. All but the pattern are `[tokens, width]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Point {
    /// `hook_resid_pre`: the block's input.
    ResidPre,
    /// `attn.hook_pattern`: the attention weights, `[heads, query, key]`.
    Pattern,
    /// `attn.hook_z`: the heads' outputs side by side, before the output projection.
    Z,
    /// `hook_attn_out`: what attention adds to the residual, after Gemma's norm.
    AttnOut,
    /// `hook_resid_mid`: the residual between attention and the MLP.
    ResidMid,
    /// `hook_mlp_in`: the same values, but an edit here reaches the MLP alone.
    MlpIn,
    /// `ln2.hook_normalized`: those values normalised, without the gain.
    Normalized,
    /// `mlp.hook_in`: those values with the gain, as the MLP reads them.
    RawMlpIn,
    /// `mlp.hook_out`: the MLP's own output.
    RawMlpOut,
    /// `hook_mlp_out`: what the MLP adds to the residual, after Gemma's norm.
    MlpOut,
    /// `hook_resid_post`: the block's output. The last block's is before the final norm.
    ResidPost,
}

impl Point {
    /// Every point, in order.
    pub const ALL: [Self; 11] = [
        Self::ResidPre,
        Self::Pattern,
        Self::Z,
        Self::AttnOut,
        Self::ResidMid,
        Self::MlpIn,
        Self::Normalized,
        Self::RawMlpIn,
        Self::RawMlpOut,
        Self::MlpOut,
        Self::ResidPost,
    ];

    /// What follows `blocks.N.` in a site's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::ResidPre => "hook_resid_pre",
            Self::Pattern => "attn.hook_pattern",
            Self::Z => "attn.hook_z",
            Self::AttnOut => "hook_attn_out",
            Self::ResidMid => "hook_resid_mid",
            Self::MlpIn => "hook_mlp_in",
            Self::Normalized => "ln2.hook_normalized",
            Self::RawMlpIn => "mlp.hook_in",
            Self::RawMlpOut => "mlp.hook_out",
            Self::MlpOut => "hook_mlp_out",
            Self::ResidPost => "hook_resid_post",
        }
    }
}

impl Site {
    /// Every site of a model with this many blocks, in order.
    pub fn all(blocks: usize) -> Vec<Self> {
        let inner = (0..blocks).flat_map(|block| Point::ALL.map(|point| Self::Block(block, point)));
        [Self::Embed].into_iter().chain(inner).chain([Self::Logits]).collect()
    }

    /// Whether this is an attention pattern, the one kind of site without a row for each token.
    pub fn is_pattern(self) -> bool {
        matches!(self, Self::Block(_, Point::Pattern))
    }
}

impl FromStr for Site {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        let in_block = || {
            let (block, name) = given.strip_prefix("blocks.")?.split_once('.')?;
            Some(Self::Block(block.parse().ok()?, Point::ALL.into_iter().find(|point| point.name() == name)?))
        };
        match given {
            "hook_embed" => Ok(Self::Embed),
            "logits" => Ok(Self::Logits),
            _ => in_block().ok_or_else(|| Error::UnknownSite { given: given.to_owned() }),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embed => f.write_str("hook_embed"),
            Self::Block(block, point) => write!(f, "blocks.{block}.{}", point.name()),
            Self::Logits => f.write_str("logits"),
        }
    }
}
