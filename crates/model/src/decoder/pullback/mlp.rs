//! The MLP's derivative, as one square matrix for each position.
//!
//! With as many cotangents as the residual is wide, forming that matrix and applying it takes under
//! half the work of sending each cotangent through the MLP's three maps. Fewer cotangents are sent through.

use dissensus_tensor::linear;
use tch::{Kind, Tensor};

use super::norm::NormDerivative;
use crate::config::Activation;
use crate::decoder::block::Branch;
use crate::decoder::feed::Feed;
use crate::decoder::layers::{Linear, activate, gate_of, optional_norm};
use crate::decoder::mlp::Mlp;
use crate::{Error, Rules};

/// `x` is the residual before the MLP, one row for each position of `cotangents`.
pub(super) fn pull_back(
    branch: &Branch<Feed>,
    mlp: &Mlp,
    rules: Rules,
    x: &Tensor,
    cotangents: &Tensor,
) -> Result<(), Error> {
    let input = optional_norm(&branch.before, x.shallow_clone(), rules)?;
    let gate = mlp.gate.apply(&input)?;
    let up = mlp.up.as_ref().map_or_else(|| Ok(gate.f_ones_like()?), |up| up.apply(&input))?;
    let share = if rules.is_gradient() || mlp.up.is_none() { 1.0 } else { 0.5 };
    let gate_slopes = match mlp.activation {
        _ if !rules.is_gradient() => gate_of(mlp.activation, &gate)?.f_mul(&up)?.f_mul_scalar(share)?,
        Activation::Silu => gate.f_silu_backward(&up)?,
        Activation::Gelu => gate.f_gelu_backward(&up, "none")?,
        Activation::GeluTanh => gate.f_gelu_backward(&up, "tanh")?,
    };
    let activated = activate(mlp.activation, gate, Rules::Gradient)?;
    let (output, up_slopes) = (mlp.down.apply(&activated.f_mul(&up)?)?, activated.f_mul_scalar(share)?);
    let before = NormDerivative::at(branch.before.as_ref(), x, rules)?;
    let after = NormDerivative::at(branch.after.as_ref(), &output, rules)?;

    let down = mlp.down.matrix()?;
    if 2 * cotangents.size3()?.1 < x.size2()?.1 {
        let at_output = mlp.down.narrowed(&after.pull_back(cotangents.shallow_clone())?)?;
        let at_hidden = at_output.f_matmul(&down)?;
        let through = |map: &Linear, slopes: &Tensor| {
            Ok::<_, Error>(
                at_hidden.f_mul(&slopes.f_unsqueeze(1)?)?.f_matmul(&map.matrix()?)?.f_to_kind(Kind::Float)?,
            )
        };
        let mut pulled = through(&mlp.gate, &gate_slopes)?;
        if let Some(up) = &mlp.up {
            pulled = pulled.f_add_(&through(up, &up_slopes)?)?;
        }
        return before.add_pulled_back(&pulled, cotangents);
    }
    let transposed = |map: &Linear| Ok::<_, Error>(map.matrix()?.f_tr()?.f_contiguous()?);
    let (gate_map, up_map) = (transposed(&mlp.gate)?, mlp.up.as_ref().map(transposed).transpose()?);
    for position in 0..x.size2()?.0 {
        let mut to_hidden = gate_map.f_mul(&gate_slopes.f_get(position)?)?;
        if let Some(up_map) = &up_map {
            to_hidden = to_hidden.f_addcmul_(up_map, &up_slopes.f_get(position)?)?;
        }
        let (whole, here) = (linear(&to_hidden, &down, None)?, cotangents.f_get(position)?);
        let pulled = linear(
            &mlp.down.narrowed(&after.get(position)?.pull_back(here.shallow_clone())?)?,
            &whole,
            None,
        )?;
        before.get(position)?.add_pulled_back(&pulled, &here)?;
    }
    Ok(())
}
