//! The product of a few rows with a large matrix, which should take as long as reading that matrix once.

use pulp::{Arch, Simd, WithSimd};

use super::number::Number;
use super::share;

/// The rows of the matrix that are read side by side.
const STREAMS: usize = 4;
/// A thread takes at most about this many weights at a time.
const WEIGHTS_PER_TASK: usize = 1 << 18;
const BYTES_AHEAD: usize = 1_024;
/// The widest load holds so many weights, and the number of inputs must be a multiple of it.
pub(super) const WEIGHTS_PER_LOAD: usize = 32;

/// `product`, `[outputs, rows]`, gets `weights`, `[outputs, inputs]`, times each row of `x`, `[rows, inputs]`.
/// The weights lie at a multiple of four bytes.
pub(super) fn multiply<W: Number>(weights: &[W], x: &[f32], inputs: usize, product: &mut [f32]) {
    let (arch, rows) = (Arch::new(), x.len() / inputs);
    let x = &arch.dispatch(AsLoaded { x, in_pairs: size_of::<W>() == 2 });
    // As many for each thread, so that none waits for another at the end.
    let tasks = (weights.len() * rows.isqrt())
        .div_ceil(WEIGHTS_PER_TASK)
        .next_multiple_of(tch::get_num_threads() as usize);
    let outputs = (weights.len() / inputs).div_ceil(tasks).next_multiple_of(STREAMS);
    let tasks = weights.chunks(outputs * inputs).zip(product.chunks_mut(outputs * rows));
    share(tasks, || |(weights, product)| arch.dispatch(Task { weights, x, inputs, product }));
}

/// One load of bf16 weights widens most cheaply into the even ones and the odd ones, so `x` is put in that order.
struct AsLoaded<'a> {
    x: &'a [f32],
    in_pairs: bool,
}

impl WithSimd for AsLoaded<'_> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Vec<f32> {
        let (mut ordered, lanes) = (self.x.to_vec(), S::F32_LANES);
        if self.in_pairs {
            for (ordered, x) in ordered.chunks_exact_mut(2 * lanes).zip(self.x.chunks_exact(2 * lanes)) {
                for lane in 0..lanes {
                    (ordered[lane], ordered[lanes + lane]) = (x[2 * lane], x[2 * lane + 1]);
                }
            }
        }
        ordered
    }
}

struct Task<'a, W> {
    weights: &'a [W],
    x: &'a [f32],
    inputs: usize,
    product: &'a mut [f32],
}

impl<W: Number> WithSimd for Task<'_, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (outputs, rows) = (self.weights.len() / self.inputs, self.x.len() / self.inputs);
        let apart = outputs.div_ceil(STREAMS);
        for first in 0..apart {
            // Far apart, so that each stream runs on from row to row, as the processor's prefetching expects.
            let chosen = std::array::from_fn(|stream| (first + stream * apart).min(outputs - 1));
            let mut row = 0;
            while row < rows {
                row += match rows - row {
                    4.. if S::REGISTER_COUNT >= 32 => self.tile::<S, 4>(simd, chosen, row),
                    2.. => self.tile::<S, 2>(simd, chosen, row),
                    _ => self.tile::<S, 1>(simd, chosen, row),
                };
            }
        }
    }
}

impl<W: Number> Task<'_, W> {
    /// The `chosen` outputs of `ROWS` rows from `first` on. Returns that number.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize>(&mut self, simd: S, chosen: [usize; STREAMS], first: usize) -> usize {
        let (inputs, in_pairs) = (self.inputs, size_of::<W>() == 2);
        let loads = inputs * size_of::<W>() / size_of::<S::u32s>();
        let mut weights: [&[S::u32s]; STREAMS] = [&[]; STREAMS];
        for (weights, output) in weights.iter_mut().zip(chosen) {
            *weights =
                &S::as_simd_u32s(bytemuck::cast_slice(&self.weights[output * inputs..][..inputs])).0[..loads];
        }
        let mut x: [&[S::f32s]; ROWS] = [&[]; ROWS];
        for (row, x) in x.iter_mut().enumerate() {
            *x = &S::as_simd_f32s(&self.x[(first + row) * inputs..][..inputs]).0
                [..loads << usize::from(in_pairs)];
        }

        // With several rows there is work to hide the wait behind. The first tile fetches just ahead of itself, and the
        // others fetch the next weights meanwhile.
        let ahead = if first == 0 { BYTES_AHEAD / size_of::<S::u32s>() } else { loads };
        let mut sums = [[simd.splat_f32s(0.0); ROWS]; STREAMS];
        for load in 0..loads {
            for stream in 0..STREAMS {
                let bits = weights[stream][load];
                if ROWS > 1 {
                    prefetch(weights[stream].as_ptr().wrapping_add(load + ahead));
                }
                let even = simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(bits, simd.splat_u32s(16)));
                let odd = simd.transmute_f32s_u32s(simd.and_u32s(bits, simd.splat_u32s(0xffff_0000)));
                for (sum, x) in sums[stream].iter_mut().zip(x) {
                    *sum = match in_pairs {
                        true => simd.mul_add_f32s(
                            odd,
                            x[2 * load + 1],
                            simd.mul_add_f32s(even, x[2 * load], *sum),
                        ),
                        false => simd.mul_add_f32s(simd.transmute_f32s_u32s(bits), x[load], *sum),
                    };
                }
            }
        }
        let rows = self.x.len() / inputs;
        for (output, sums) in chosen.into_iter().zip(sums) {
            for (row, sum) in sums.into_iter().enumerate() {
                self.product[output * rows + first + row] = simd.reduce_sum_f32s(sum);
            }
        }
        ROWS
    }
}

#[inline(always)]
fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a hint reads nothing, whatever its address, and every such processor has this one.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}
