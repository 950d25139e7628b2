//! The small steps between a block's products, in as few passes as the device allows. Each computes in f32, and
//! gradients flow through it.

use tch::{Kind, Tensor};

use crate::{Error, kernels};

/// The activation of a gated MLP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    /// As in SwiGLU.
    Silu,
    /// GELU in its approximation by tanh.
    GeluTanh,
}

/// `x` over the root of its mean square along its last axis, times `gain`, in the precision `kind`.
pub fn rms_norm(x: &Tensor, gain: &Tensor, epsilon: f64, kind: Kind) -> Result<Tensor, Error> {
    if kernels::take([x, gain]) && x.size().last_chunk::<1>().is_some_and(|width| gain.size() == width) {
        return kernels::rms_norm(x, gain, epsilon, kind);
    }
    Ok(x.f_to_kind(Kind::Float)?.f_rms_norm(gain.size(), Some(gain), epsilon)?.f_to_kind(kind)?)
}

/// Turns the pairs that lie half of the turned width apart in each head of `x`, `[…, rows, heads, head width]`.
/// `cos` and `sin` are `[rows, 1, turned width]` in f32, and the first half of `sin` is negated.
pub fn rotate(x: &Tensor, [cos, sin]: [&Tensor; 2], kind: Kind) -> Result<Tensor, Error> {
    let (rows, _, turned) = cos.size3()?;
    let fits = matches!(x.size()[..], [.., own, _, width] if own == rows && width >= turned);
    if fits && kernels::take([x, cos, sin]) {
        return kernels::rotate(x, [cos, sin], kind);
    }
    let (start, half) =
        (x.f_narrow(-1, 0, turned)?.f_mul(cos)?, |x: &Tensor, first| x.f_narrow(-1, first, turned / 2));
    for (own, other) in [(0, turned / 2), (turned / 2, 0)] {
        drop(half(&start, own)?.f_addcmul_(&half(x, other)?, &half(sin, own)?)?);
    }
    let (start, rest) = (start.f_to_kind(kind)?, x.f_slice(-1, turned, None, 1)?);
    Ok(if rest.numel() == 0 { start } else { Tensor::f_cat(&[start, rest.f_to_kind(kind)?], -1)? })
}

/// The activation of `x`, times `other`. It overwrites `x`.
pub fn gated(gate: Gate, mut x: Tensor, other: &Tensor) -> Result<Tensor, Error> {
    if kernels::take([&x, other]) {
        return kernels::gate(gate, x, other);
    }
    let mut activated = match gate {
        Gate::Silu => x.f_silu_()?,
        Gate::GeluTanh => x.f_gelu_("tanh")?,
    };
    Ok(activated.f_mul_(other)?)
}
