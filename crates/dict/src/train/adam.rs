//! Adam over plain tensors, whose state can be saved, as that of tch's cannot.

use tch::Tensor;

use crate::Error;

const DECAYS: (f64, f64) = (0.9, 0.99);
const EPSILON: f64 = 1e-8;

/// Some weights, with the running means of their gradient and of its square.
pub(super) struct Learned {
    pub weights: Tensor,
    pub mean: Tensor,
    pub square: Tensor,
}

/// One step's size, and its number from 1.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub rate: f64,
    pub number: i32,
}

impl Learned {
    pub(super) fn new(weights: Tensor) -> Result<Self, Error> {
        Ok(Self {
            mean: weights.f_zeros_like()?,
            square: weights.f_zeros_like()?,
            weights: weights.f_contiguous()?,
        })
    }

    /// Updates the rows from `first` on that `gradient` covers, and uses it up as scratch space.
    pub(super) fn update(&self, first: i64, mut gradient: Tensor, step: Step) -> Result<(), Error> {
        let rows = |all: &Tensor| all.f_narrow(0, first, gradient.size()[0]);
        let (mut weights, mut mean, mut square) =
            (rows(&self.weights)?, rows(&self.mean)?, rows(&self.square)?);
        let mean = mean.f_lerp_(&gradient, 1.0 - DECAYS.0)?;
        let square = square.f_lerp_(&gradient.f_square_()?, 1.0 - DECAYS.1)?;
        // tch's addcdiv takes no factor, so the rate and both bias corrections go into the divisor.
        let root = (1.0 - DECAYS.1.powi(step.number)).sqrt();
        let factor = -(1.0 - DECAYS.0.powi(step.number)) / (step.rate * root);
        let divisor = square.f_sqrt_out(&gradient)?.f_add_scalar_(EPSILON * root)?.f_mul_scalar_(factor)?;
        Ok(weights.f_addcdiv_(&mean, &divisor).map(drop)?)
    }

    /// Gives some rows new weights, and forgets where they were heading.
    pub(super) fn restart(&mut self, rows: &Tensor, weights: &Tensor) -> Result<(), Error> {
        self.weights = self.weights.f_index_copy_(0, rows, weights)?;
        self.mean = self.mean.f_index_fill_(0, rows, 0.0)?;
        // A typical size, since a zero would make their first steps far too long.
        let typical = self.square.f_mean(None)?.f_double_value(&[])?;
        self.square = self.square.f_index_fill_(0, rows, typical)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tch::nn::{self, OptimizerConfig};

    use super::*;

    #[test]
    fn it_equals_libtorch_s() {
        let start = Tensor::from_slice(&[1.0_f32, -2.0, 0.5]);
        let (ours, store) = (Learned::new(start.copy()).unwrap(), nn::VarStore::new(tch::Device::Cpu));
        let theirs = store.root().var_copy("weights", &start);
        let mut optimizer =
            nn::Adam { beta1: DECAYS.0, beta2: DECAYS.1, ..Default::default() }.build(&store, 0.1).unwrap();
        for number in 1..=20 {
            optimizer.backward_step(&theirs.sin().sum(None));
            ours.update(0, ours.weights.cos(), Step { rate: 0.1, number }).unwrap();
        }
        assert!(ours.weights.allclose(&theirs, 1e-5, 1e-6, false));
    }
}
