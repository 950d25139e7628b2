//! The final norm and the output head, for states that did not come straight from the last block.

use tch::Tensor;

use crate::{Error, Model};

impl Model {
    /// The f32 logits that the model would give if `states`, `[rows, width]`, were its last block's output.
    pub fn logits_of(&self, states: &Tensor) -> Result<Tensor, Error> {
        self.decoder.logits(&states.f_to_device(self.placement().device)?)
    }

    /// For each token, the direction in the last block's output that raises its logit: its row of
    /// the head times the final norm's gain, centred if that norm centres. `[tokens, width]`, in f32.
    pub fn logit_directions(&self, tokens: &[u32]) -> Result<Tensor, Error> {
        self.config().check_tokens(tokens)?;
        self.decoder.logit_directions(tokens)
    }
}
