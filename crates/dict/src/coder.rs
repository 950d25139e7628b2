//! What every kind of dictionary can do.

use dissensus_model::Model;
use dissensus_stats::SparseRows;
use tch::Tensor;

use crate::{Card, Error, Features};

/// How a dictionary's training text was laid out. It fits worse on text that is laid out otherwise.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Framing {
    /// The tokens in each piece, if that is known.
    #[doc(alias = "context_size")]
    pub context: Option<usize>,
    /// Whether each piece began with the BOS token, even where the tokenizer adds none.
    #[doc(alias = "prepend_bos")]
    pub begins_with_bos: bool,
}

/// Rewrites activations as a few active features. Implement it to bring a dictionary of your own.
#[doc(alias = "SAE")]
pub trait SparseCoder {
    /// How it must be used.
    fn card(&self) -> &Card;

    /// Changes whenever its results would. Cached features are kept under it.
    fn fingerprint(&self) -> Result<String, Error>;

    /// How its training text was laid out.
    fn framing(&self) -> Framing {
        Framing::default()
    }

    /// Says that it is about to be used beside `model`, so that a GPU can take its weights if there is room for them.
    fn hold(&self, _model: &Model) -> Result<(), Error> {
        Ok(())
    }

    /// Gives that room back, for another dictionary.
    fn release(&self) {}

    /// The active features of `x`, which is `[rows, input width]`.
    fn encode(&self, x: &Tensor) -> Result<Features, Error>;

    /// The reconstruction, in f32. `x` is what was encoded, which a skip connection reads.
    fn decode(&self, features: &Features, x: &Tensor) -> Result<Tensor, Error>;

    /// The part of the reconstruction that bypasses the features, if there is one.
    fn skip(&self, _x: &Tensor) -> Result<Option<Tensor>, Error> {
        Ok(None)
    }

    /// What each row of features adds to the reconstruction of `x`, one input of `[width]`. Values may be negative.
    fn written(&self, rows: &SparseRows, x: &Tensor) -> Result<Tensor, Error> {
        let x = x.f_expand([rows.rows() as i64, -1], false)?;
        let features = Features::from_rows(rows)?;
        let none = Features { values: features.values.f_zeros_like()?, ..Features::from_rows(rows)? };
        Ok(self.decode(&features, &x)?.f_sub(&self.decode(&none, &x)?)?)
    }
}
