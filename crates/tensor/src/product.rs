//! The matrix product, by the fastest route that libtorch has on this machine.

use std::sync::LazyLock;

use tch::{Device, Kind, Tensor};

use crate::{Error, prepare_libtorch};

/// Below this, repacking the weights for oneDNN costs more than it saves.
const FEWEST_ROWS_FOR_ONEDNN: i64 = 64;
const FEWEST_VALUES_FOR_ONEDNN: usize = 20_480;
/// It is slower than MKL on more weights than this at once, and a quarter faster on tiles of them.
const MOST_WEIGHTS_FOR_ONEDNN: i64 = 1 << 23;
/// From this many inputs on it is three times slower, so those are cut too, into runs of the second.
const TOO_WIDE_FOR_ONEDNN: [i64; 2] = [8_192, 1_024];
/// Below this, waking the other threads costs more than it saves.
const FEWEST_WEIGHTS_TO_SHARE: usize = 1 << 16;

/// libtorch gives f32 products to MKL, which has no tuned kernels for AMD's processors; oneDNN has.
static ONEDNN_IS_FASTER: LazyLock<bool> = LazyLock::new(|| is_amd() && tch::utils::has_mkldnn());

/// `x @ weight.T + bias`, for `x` `[rows, in]` and `weight` `[out, in]`. Gradients flow through it.
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor, Error> {
    // Dictionaries and lenses take a bare device, and so may come here first.
    prepare_libtorch();
    let (rows, inputs) = x.size2()?;
    if *ONEDNN_IS_FASTER
        && rows >= FEWEST_ROWS_FOR_ONEDNN
        && x.numel() > FEWEST_VALUES_FOR_ONEDNN
        && x.device() == Device::Cpu
        && x.f_kind()? == Kind::Float
    {
        let across = if inputs < TOO_WIDE_FOR_ONEDNN[0] { inputs } else { TOO_WIDE_FOR_ONEDNN[1] };
        if across == inputs && weight.numel() as i64 <= MOST_WEIGHTS_FOR_ONEDNN {
            return as_convolution(x, weight, bias);
        }
        // Half as many, in whole registers' worth of outputs.
        in_tiles(x, weight, bias, [MOST_WEIGHTS_FOR_ONEDNN / 2 / across / 64 * 64, across])
    } else if rows == 1
        && weight.numel() >= FEWEST_WEIGHTS_TO_SHARE
        && x.device() == Device::Cpu
        && x.f_kind()? == Kind::Float
        && weight.is_contiguous()
    {
        in_shares(x, weight, bias, tch::get_num_threads().into())
    } else {
        Ok(x.f_linear(weight, bias)?)
    }
}

/// One row's product waits on memory, and MKL gives it to one thread. As a batch of products, each thread reads a share.
fn in_shares(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, threads: i64) -> Result<Tensor, Error> {
    let (outputs, inputs) = weight.size2()?;
    let shares = (1..=threads).rev().find(|shares| outputs % shares == 0).unwrap_or(1);
    let column = x.f_tr()?.f_expand([shares, -1, -1], false)?;
    let product = weight.f_view([shares, -1, inputs])?.f_bmm(&column)?.f_view([1, outputs])?;
    Ok(if let Some(bias) = bias { product.f_add(bias)? } else { product })
}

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
        let product = |at: usize| as_convolution(&columns[at], &tiles[at].f_contiguous()?, None);
        (1..tiles.len()).try_fold(product(0)?, |mut sum, at| Ok(sum.f_add_(&product(at)?)?))
    };
    let bands: Vec<Tensor> = weight.f_split(down, 0)?.iter().map(of_band).collect::<Result<_, Error>>()?;
    let mut product = Tensor::f_cat(&bands, 1)?;
    Ok(if let Some(bias) = bias { product.f_add_(bias)? } else { product })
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
        for threads in 1..5 {
            let shared = in_shares(
                &x.narrow(0, 0, 1),
                &weight.narrow(0, 0, 52),
                Some(&bias.narrow(0, 0, 52)),
                threads,
            )
            .unwrap();
            assert!(shared.allclose(&plain.narrow(0, 0, 1).narrow(1, 0, 52), 1e-4, 1e-4, false));
        }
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
