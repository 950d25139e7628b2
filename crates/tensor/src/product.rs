//! The matrix product, by the fastest route that this machine has.

use std::sync::LazyLock;

use tch::{Device, Kind, Tensor};

use crate::{Error, has_native_bf16, kernels, prepare_libtorch};

/// Below this, repacking the weights for oneDNN costs more than it saves.
const FEWEST_ROWS_FOR_ONEDNN: i64 = 64;
const FEWEST_VALUES_FOR_ONEDNN: usize = 20_480;
/// It is slower than MKL on more weights than this at once, and a quarter faster on tiles of them.
const MOST_WEIGHTS_FOR_ONEDNN: i64 = 1 << 23;
/// From this many inputs on it is three times slower, so those are cut too, into runs of the second.
const TOO_WIDE_FOR_ONEDNN: [i64; 2] = [8_192, 1_024];
/// Up to so many rows, our own kernel is the faster: beside libtorch's in f32, and beside its native one in bf16.
const MOST_ROWS_FOR_OURS: [i64; 2] = [FEWEST_ROWS_FOR_ONEDNN - 1, 12];

/// libtorch gives f32 products to MKL, which has no tuned kernels for AMD's processors; oneDNN has.
static ONEDNN_IS_FASTER: LazyLock<bool> = LazyLock::new(|| is_amd() && tch::utils::has_mkldnn());

/// `x @ weight.T + bias`, for `x` `[rows, in]` and `weight` `[out, in]`. Gradients flow through it.
///
/// The result has the precision of `x`. Weights in bf16 may meet an `x` in f32, which is then not rounded to bf16.
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor, Error> {
    // Dictionaries and lenses take a bare device, and so may come here first.
    prepare_libtorch();
    let ((rows, inputs), kind, device) = (x.size2()?, x.f_kind()?, x.device());
    let is_native = kind == Kind::BFloat16 && has_native_bf16(device);
    if rows <= MOST_ROWS_FOR_OURS[usize::from(is_native)]
        && kernels::take([x, weight])
        && kernels::take_matrix(weight, inputs)
    {
        return Ok(with_bias(kernels::few_rows(x, weight)?, bias)?.f_to_kind(kind)?);
    }
    if weight.f_kind()? != Kind::BFloat16 || is_native {
        return of_one_precision(x, weight, bias);
    }
    if device.is_cuda() && has_native_bf16(device) && !x.requires_grad() && !weight.requires_grad() {
        return with_bias(in_two_parts(x, weight)?, bias);
    }
    let (wide, bias) = (x.f_to_kind(Kind::Float)?, bias.map(|bias| bias.f_to_kind(Kind::Float)).transpose()?);
    Ok(in_tiles(&wide, weight, bias.as_ref(), tile_for(inputs))?.f_to_kind(kind)?)
}

fn of_one_precision(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor, Error> {
    let (inputs, is_small) = (x.size2()?.1, weight.numel() as i64 <= MOST_WEIGHTS_FOR_ONEDNN);
    if suits_onednn(x)? && !(is_small && inputs < TOO_WIDE_FOR_ONEDNN[0]) {
        return in_tiles(x, weight, bias, tile_for(inputs));
    }
    at_once(x, weight, bias)
}

fn at_once(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor, Error> {
    if suits_onednn(x)? { as_convolution(x, weight, bias) } else { Ok(x.f_linear(weight, bias)?) }
}

fn suits_onednn(x: &Tensor) -> Result<bool, Error> {
    Ok(*ONEDNN_IS_FASTER
        && x.size2()?.0 >= FEWEST_ROWS_FOR_ONEDNN
        && x.numel() > FEWEST_VALUES_FOR_ONEDNN
        && x.device() == Device::Cpu
        && x.f_kind()? == Kind::Float)
}

fn with_bias(mut product: Tensor, bias: Option<&Tensor>) -> Result<Tensor, Error> {
    Ok(if let Some(bias) = bias { product.f_add_(bias)? } else { product })
}

/// A GPU multiplies bf16 fifteen times as fast as f32. Two numbers in bf16 hold 16 of an f32's 24 bits.
fn in_two_parts(x: &Tensor, weight: &Tensor) -> Result<Tensor, Error> {
    let (high, weight) = (x.f_to_kind(Kind::BFloat16)?, weight.f_tr()?);
    let low = x.f_sub(&high)?.f_to_kind(Kind::BFloat16)?;
    Ok(low.f_mm_dtype(&weight, Kind::Float)?.f_add_(&high.f_mm_dtype(&weight, Kind::Float)?)?)
}

/// The outputs and the inputs of a tile: half the most weights, in whole registers' worth of outputs.
fn tile_for(inputs: i64) -> [i64; 2] {
    let across = if inputs < TOO_WIDE_FOR_ONEDNN[0] { inputs.max(1) } else { TOO_WIDE_FOR_ONEDNN[1] };
    [MOST_WEIGHTS_FOR_ONEDNN / 2 / across / 64 * 64, across]
}

/// `x` is f32, and each tile of the weights is widened to that as it is used.
fn in_tiles(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    [down, across]: [i64; 2],
) -> Result<Tensor, Error> {
    let columns: Vec<Tensor> =
        x.f_split(across, 1)?.iter().map(Tensor::f_contiguous).collect::<Result<_, _>>()?;
    let of_band = |band: &Tensor| {
        let tiles = band.f_split(across, 1)?;
        let product =
            |at: usize| at_once(&columns[at], &tiles[at].f_to_kind(Kind::Float)?.f_contiguous()?, None);
        (1..tiles.len()).try_fold(product(0)?, |mut sum, at| Ok(sum.f_add_(&product(at)?)?))
    };
    let mut bands: Vec<Tensor> =
        weight.f_split(down, 0)?.iter().map(of_band).collect::<Result<_, Error>>()?;
    with_bias(if bands.len() == 1 { bands.remove(0) } else { Tensor::f_cat(&bands, 1)? }, bias)
}

/// A 1×1 convolution over channels-last data is the same product, and reaches oneDNN without a copy.
fn as_convolution(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor, Error> {
    let ((rows, inputs), (outputs, _)) = (x.size2()?, weight.size2()?);
    let image = x.f_contiguous()?.f_view([1, rows, 1, inputs])?.f_permute([0, 3, 1, 2])?;
    let kernel = weight.f_unsqueeze(2)?.f_unsqueeze(3)?;
    // By name, since on one thread `conv2d` would hand it back to MKL.
    let convolved = image.f_mkldnn_convolution(&kernel, bias, [0, 0], [1, 1], [1, 1], 1)?;
    Ok(convolved.f_permute([0, 2, 3, 1])?.f_reshape([rows, outputs])?.f_contiguous()?)
}

#[cfg(target_arch = "x86_64")]
fn is_amd() -> bool {
    let vendor = std::arch::x86_64::__cpuid(0);
    [vendor.ebx, vendor.edx, vendor.ecx].map(u32::to_le_bytes).as_flattened() == b"AuthenticAMD"
}

#[cfg(not(target_arch = "x86_64"))]
fn is_amd() -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_route_is_the_product_in_value_and_the_convolution_in_gradient() {
        let waves = |rows: i64, columns: i64| {
            Tensor::arange(rows * columns, tch::kind::FLOAT_CPU).sin().view([rows, columns])
        };
        let (x, weight, bias) = (waves(301, 97).set_requires_grad(true), waves(53, 97), waves(1, 53).get(0));
        let (ours, plain) =
            (as_convolution(&x, &weight, Some(&bias)).unwrap(), x.matmul(&weight.tr()) + &bias);
        assert!(ours.allclose(&plain, 1e-4, 1e-4, false));
        let tiled = in_tiles(&x, &weight, Some(&bias), [16, 40]).unwrap();
        assert!(tiled.allclose(&plain, 1e-4, 1e-4, false));
        let gradient = |y: &Tensor| {
            Tensor::run_backward(&[(y * waves(301, 53)).sum(None)], &[&x], true, false).remove(0)
        };
        assert!([ours, tiled].iter().all(|route| gradient(route).allclose(
            &gradient(&plain),
            1e-4,
            1e-4,
            false
        )));
    }
}
