//! Kernels of our own for the CPU, where a profile shows libtorch's far from the machine's limit. `docs/performance.md`
//! has those profiles. Each stands behind a function that falls back on libtorch, and is tested against that.
//!
//! This file takes tensors apart into slices, and runs work on libtorch's threads. The others see only slices.
#![allow(
    unsafe_code,
    reason = "a tensor's memory as a slice, and a call into libtorch that tch does not wrap"
)]

mod attention;
mod few_rows;
mod number;
mod pointwise;

use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};

use half::bf16;
use pulp::Arch;
use tch::{Device, Kind, Tensor};

use self::number::Number;
use crate::{Error, Gate, Scoring, Span};

/// Evaluates `$body` with `$name` as the Rust type of a kind.
macro_rules! with_type {
    ($kind:expr, $name:ident => $body:expr) => {
        if $kind == Kind::BFloat16 {
            type $name = bf16;
            $body
        } else {
            type $name = f32;
            $body
        }
    };
}

/// Whether the kernels can take these tensors. They keep no gradient.
pub(crate) fn take<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> bool {
    let is_plain = |x: &Tensor| {
        x.device() == Device::Cpu
            && matches!(x.f_kind(), Ok(Kind::Float | Kind::BFloat16))
            && !x.requires_grad()
            && x.numel() > 0
    };
    !matches!(Arch::new(), Arch::Scalar) && tensors.into_iter().all(is_plain)
}

/// Whether [`few_rows`] can take this matrix, for inputs of this width.
pub(crate) fn take_matrix(weight: &Tensor, inputs: i64) -> bool {
    weight.size2().is_ok_and(|(_, width)| width == inputs)
        && (inputs as usize).is_multiple_of(few_rows::WEIGHTS_PER_LOAD)
        && weight.is_contiguous()
        && weight.data_ptr().cast::<u32>().is_aligned()
}

/// `x @ weight.T` in f32.
pub(crate) fn few_rows(x: &Tensor, weight: &Tensor) -> Result<Tensor, Error> {
    let ((rows, inputs), outputs) = (x.size2()?, weight.size2()?.0);
    let x = x.f_to_kind(Kind::Float)?.f_contiguous()?;
    let product = filled(
        &[outputs, rows],
        |product| with_type!(weight.kind(), W => few_rows::multiply::<W>(values(weight), values(&x), inputs as usize, product)),
    )?;
    Ok(product.f_tr()?.f_contiguous()?)
}

pub(crate) fn attend(inputs: [&Tensor; 3], spans: &[Span], scoring: Scoring) -> Result<Tensor, Error> {
    let [queries, keys, values_of_keys] = inputs.map(Tensor::f_contiguous);
    let (queries, keys, values_of_keys) = (queries?, keys?, values_of_keys?);
    let ((_, heads, width), (_, kv_heads, _)) = (queries.size3()?, keys.size3()?);
    let [heads, kv_heads, width] = [heads, kv_heads, width].map(|size| size as usize);
    with_type!(queries.kind(), T => filled::<T>(&queries.size(), |results| {
        let [queries, keys, values] = [&queries, &keys, &values_of_keys].map(values);
        attention::attend(&attention::Heads { queries, keys, values, heads, kv_heads, width, scoring }, spans, results);
    }))
}

pub(crate) fn rms_norm(x: &Tensor, gain: &Tensor, epsilon: f64, kind: Kind) -> Result<Tensor, Error> {
    let (x, gain) = (x.f_contiguous()?, gain.f_to_kind(Kind::Float)?.f_contiguous()?);
    with_type!(x.kind(), From => with_type!(kind, To => filled::<To>(&x.size(), |normed| {
        pointwise::rms_norm::<From, To>(values(&x), values(&gain), epsilon as f32, normed);
    })))
}

/// `x` is `[…, rows, heads, width]`, and the turns are `[rows, 1, turned width]`.
pub(crate) fn rotate(x: &Tensor, [cos, sin]: [&Tensor; 2], kind: Kind) -> Result<Tensor, Error> {
    let (x, cos, sin, shape) = (x.f_contiguous()?, cos.f_contiguous()?, sin.f_contiguous()?, x.size());
    let sizes = [shape[shape.len() - 2], shape[shape.len() - 1], cos.size3()?.2].map(|size| size as usize);
    with_type!(x.kind(), From => with_type!(kind, To => filled::<To>(&shape, |turned| {
        pointwise::rotate::<From, To>(values(&x), [&cos, &sin].map(values), sizes, turned);
    })))
}

/// It works in `x`, whose memory nothing else may be reading.
pub(crate) fn gate(gate: Gate, x: Tensor, other: &Tensor) -> Result<Tensor, Error> {
    let (mut x, other) = (x.f_contiguous()?, other.f_expand_as(&x)?.f_to_kind(x.kind())?.f_contiguous()?);
    assert!(x.data_ptr() != other.data_ptr(), "a gate cannot multiply itself");
    with_type!(x.kind(), T => pointwise::gate::<T>(gate, values_mut(&mut x), values(&other)));
    Ok(x)
}

/// For each row, how many of `x` lie before each of the `sorted` marks and after the one before it, or after all.
pub(crate) fn tally(x: &Tensor, sorted: &Tensor) -> Result<Tensor, Error> {
    let [x, sorted] = [x, sorted].map(|x| x.f_to_kind(Kind::Float)?.f_contiguous());
    let (x, sorted) = (x?, sorted?);
    let [width, marks] = [x.size2()?.1, sorted.size2()?.1].map(|size| size as usize);
    let mut counts = vec![0_i64; sorted.size2()?.0 as usize * (marks + 1)];
    let rows = values::<f32>(&x).chunks(width).zip(values::<f32>(&sorted).chunks(marks));
    share(rows.zip(counts.chunks_mut(marks + 1)), || {
        |((x, sorted), counts): ((&[f32], &[f32]), &mut [i64])| {
            x.iter().for_each(|value| counts[sorted.partition_point(|mark| mark < value)] += 1);
        }
    });
    Ok(Tensor::f_from_slice(&counts)?.f_view([-1, marks as i64 + 1])?)
}

/// The numbers of a contiguous tensor on the CPU.
fn values<T: Number>(x: &Tensor) -> &[T] {
    // SAFETY: `start_of` has checked what lies there, and the tensor keeps it alive.
    unsafe { std::slice::from_raw_parts(start_of(x), x.numel()) }
}

fn values_mut<T: Number>(x: &mut Tensor) -> &mut [T] {
    // SAFETY: as above, and each caller has just made the tensor, or was given it to overwrite.
    unsafe { std::slice::from_raw_parts_mut(start_of(x), x.numel()) }
}

fn start_of<T: Number>(x: &Tensor) -> *mut T {
    assert!(x.device() == Device::Cpu && x.is_contiguous() && x.kind() == kind_of::<T>() && x.numel() > 0);
    x.data_ptr().cast()
}

fn kind_of<T: Number>() -> Kind {
    if size_of::<T>() == size_of::<bf16>() { Kind::BFloat16 } else { Kind::Float }
}

/// A new tensor, every value of which `fill` writes.
fn filled<T: Number>(shape: &[i64], fill: impl FnOnce(&mut [T])) -> Result<Tensor, Error> {
    let mut new = Tensor::f_empty(shape, (kind_of::<T>(), Device::Cpu))?;
    fill(values_mut(&mut new));
    Ok(new)
}

unsafe extern "C" {
    // From libtorch's stable C interface.
    fn torch_parallel_for(
        begin: i64,
        end: i64,
        grain: i64,
        work: extern "C" fn(i64, i64, *mut c_void),
        context: *mut c_void,
    ) -> i32;
}

/// Hands out `tasks` to one `worker` on each of libtorch's threads. Those spin between operations, so a pool of our own
/// would fight them for the cores.
fn share<T, Worker: FnMut(T)>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    worker: impl Fn() -> Worker + Sync,
) {
    extern "C" fn run(_begin: i64, _end: i64, work: *mut c_void) {
        // SAFETY: it is the reference that is passed below, and outlives that call.
        unsafe { (*work.cast::<&(dyn Fn() + Sync)>())() }
    }
    let (count, tasks) = (tasks.len() as i64, Mutex::new(tasks));
    let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
    let mut work: &(dyn Fn() + Sync) = &|| std::iter::from_fn(next).for_each(worker());
    // SAFETY: `run` only calls `work`, which any thread may, and libtorch returns once all have finished.
    let status = unsafe { torch_parallel_for(0, count, 1, run, (&raw mut work).cast()) };
    assert_eq!(status, 0, "libtorch could not start its threads");
}
