//! The places where activations can be read and changed.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A place in the forward pass, spelled as in TransformerLens. Sites order by depth, and
/// [`Shape::sites`](crate::Shape::sites) lists those that a model has.
///
/// ```
/// # use dissensus_model::{Point, Site};
/// assert_eq!("blocks.3.hook_resid_post".parse::<Site>()?, Site::Block(3, Point::ResidPost));
/// assert!("blocks.3.hook_resid".parse::<Site>().is_err());
/// # Ok::<(), dissensus_model::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "HookPoint", alias = "hook")]
#[non_exhaustive]
pub enum Site {
    /// `hook_embed`: the token embeddings, with Gemma's scale and without GPT-2's positions.
    Embed,
    /// `hook_pos_embed`: the learned position embeddings, in a model that has them.
    PositionEmbed,
    /// `blocks.N.…`: a point in a block, counted from 0.
    Block(usize, Point),
    /// `ln_final.hook_scale`: what the final norm divides each token by.
    FinalScale,
    /// `ln_final.hook_normalized`: the last block's output normalised, without the gain.
    FinalNormalized,
    /// `logits`: the model's output, after any soft cap.
    Logits,
}

/// A place within a block, in the order of computation. All but the scores and the pattern have a row for each
/// token, in which any heads lie side by side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Point {
    /// `hook_resid_pre`: the block's input.
    ResidPre,
    /// `ln1.hook_scale`: what the norm before attention divides each token by.
    AttnScale,
    /// `ln1.hook_normalized`: the block's input normalised, without the gain.
    AttnNormalized,
    /// `attn.hook_q`: the queries, before any norm and rotation.
    Query,
    /// `attn.hook_k`: the keys, before any norm and rotation. Heads that share keys have them once.
    Key,
    /// `attn.hook_v`: the values. Heads that share values have them once.
    Value,
    /// `attn.hook_rot_q`: the queries after rotation, in a block that rotates them.
    RotatedQuery,
    /// `attn.hook_rot_k`: the keys after rotation, in a block that rotates them.
    RotatedKey,
    /// `attn.hook_attn_scores`: the scores before the softmax, `[heads, query, key]`. A hidden key has minus infinity.
    Scores,
    /// `attn.hook_pattern`: the attention weights, `[heads, query, key]`.
    Pattern,
    /// `attn.hook_z`: the heads' outputs, before the output projection.
    Z,
    /// `attn.hook_result`: each head's output after that projection, without the bias.
    HeadResult,
    /// `attn.hook_out`: attention's own output.
    RawAttnOut,
    /// `hook_attn_out`: what attention adds to the residual, after any norm.
    AttnOut,
    /// `hook_resid_mid`: the residual between attention and the MLP.
    ResidMid,
    /// `hook_mlp_in`: the same values, but an edit here reaches the MLP alone.
    MlpIn,
    /// `ln2.hook_scale`: what the norm before the MLP divides each token by.
    Scale,
    /// `ln2.hook_normalized`: the MLP's input normalised, without the gain.
    Normalized,
    /// `mlp.hook_in`: those values with the gain, as the MLP reads them.
    RawMlpIn,
    /// `mlp.hook_experts`: 1 for each expert that the router chose, and 0 for the others. It multiplies the router's
    /// probabilities, before they are made to add up to one.
    Experts,
    /// `mlp.hook_pre`: the neurons before the activation function.
    NeuronsPre,
    /// `mlp.hook_pre_linear`: what a gated MLP multiplies the activations by.
    NeuronsLinear,
    /// `mlp.hook_post`: the neurons as the output projection reads them.
    NeuronsPost,
    /// `mlp.hook_out`: the MLP's own output.
    RawMlpOut,
    /// `hook_mlp_out`: what the MLP adds to the residual, after any norm.
    MlpOut,
    /// `hook_resid_post`: the block's output. The last block's is before the final norm.
    ResidPost,
}

/// In the order of the variants.
const POINTS: [(Point, &str); 26] = [
    (Point::ResidPre, "hook_resid_pre"),
    (Point::AttnScale, "ln1.hook_scale"),
    (Point::AttnNormalized, "ln1.hook_normalized"),
    (Point::Query, "attn.hook_q"),
    (Point::Key, "attn.hook_k"),
    (Point::Value, "attn.hook_v"),
    (Point::RotatedQuery, "attn.hook_rot_q"),
    (Point::RotatedKey, "attn.hook_rot_k"),
    (Point::Scores, "attn.hook_attn_scores"),
    (Point::Pattern, "attn.hook_pattern"),
    (Point::Z, "attn.hook_z"),
    (Point::HeadResult, "attn.hook_result"),
    (Point::RawAttnOut, "attn.hook_out"),
    (Point::AttnOut, "hook_attn_out"),
    (Point::ResidMid, "hook_resid_mid"),
    (Point::MlpIn, "hook_mlp_in"),
    (Point::Scale, "ln2.hook_scale"),
    (Point::Normalized, "ln2.hook_normalized"),
    (Point::RawMlpIn, "mlp.hook_in"),
    (Point::Experts, "mlp.hook_experts"),
    (Point::NeuronsPre, "mlp.hook_pre"),
    (Point::NeuronsLinear, "mlp.hook_pre_linear"),
    (Point::NeuronsPost, "mlp.hook_post"),
    (Point::RawMlpOut, "mlp.hook_out"),
    (Point::MlpOut, "hook_mlp_out"),
    (Point::ResidPost, "hook_resid_post"),
];

pub(crate) const OUTSIDE_BLOCKS: [Site; 5] =
    [Site::Embed, Site::PositionEmbed, Site::FinalScale, Site::FinalNormalized, Site::Logits];

impl Point {
    /// Every point, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        POINTS.into_iter().map(|(point, _)| point)
    }

    /// What follows `blocks.N.` in a site's name.
    pub fn name(self) -> &'static str {
        POINTS[self as usize].1
    }
}

impl Site {
    /// The sites with these names, in which `blocks.*.` stands for each of so many `blocks`.
    pub fn named(names: &[impl AsRef<str>], blocks: usize) -> Result<Vec<Self>, Error> {
        let names = names.iter().map(AsRef::as_ref).flat_map(|name| match name.strip_prefix("blocks.*.") {
            Some(point) => (0..blocks).map(|block| format!("blocks.{block}.{point}")).collect(),
            None => vec![name.to_owned()],
        });
        names.map(|name| name.parse()).collect()
    }

    /// A block's output, `blocks.N.hook_resid_post`.
    pub const fn output_of(block: usize) -> Self {
        Self::Block(block, Point::ResidPost)
    }

    /// Whether it is `[heads, query, key]`, as attention's scores and pattern are, and has no row for each token.
    pub fn is_pattern(self) -> bool {
        matches!(self, Self::Block(_, Point::Scores | Point::Pattern))
    }
}

impl FromStr for Site {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        let in_block = || {
            let (block, name) = given.strip_prefix("blocks.")?.split_once('.')?;
            Some(Self::Block(block.parse().ok()?, Point::all().find(|point| point.name() == name)?))
        };
        let outside = OUTSIDE_BLOCKS.into_iter().find(|site| site.to_string() == given);
        outside.or_else(in_block).ok_or_else(|| Error::UnknownSite { given: given.to_owned() })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embed => f.write_str("hook_embed"),
            Self::PositionEmbed => f.write_str("hook_pos_embed"),
            Self::Block(block, point) => write!(f, "blocks.{block}.{}", point.name()),
            Self::FinalScale => f.write_str("ln_final.hook_scale"),
            Self::FinalNormalized => f.write_str("ln_final.hook_normalized"),
            Self::Logits => f.write_str("logits"),
        }
    }
}
