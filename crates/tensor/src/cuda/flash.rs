//! libtorch's FlashAttention for sequences of unequal length, which tch does not wrap.

use std::ptr;
use std::sync::{LazyLock, OnceLock};

use libloading::os::unix::Library;
use tch::{Device, Kind, TchError, Tensor};
use torch_sys::C_tensor;

use super::Driver;
use crate::{Error, Scoring, Span, kernels, send};

type Handle = *const C_tensor;
type Returned = *mut *mut C_tensor;

/// `aoti_torch_cuda__flash_attention_forward`, from libtorch's stable C interface. A null pointer is an absent argument.
type Forward = unsafe extern "C" fn(
    queries: Handle,
    keys: Handle,
    values: Handle,
    query_starts: *const Handle,
    key_starts: *const Handle,
    most_queries: i64,
    most_keys: i64,
    dropout: f64,
    is_causal: i32,
    returns_mask: i32,
    scale: *const f64,
    window_before: *const i64,
    window_after: *const i64,
    key_counts: *const Handle,
    alibi: *const Handle,
    result: Returned,
    log_sums: Returned,
    random_state: Returned,
    unused: Returned,
    mask: Returned,
) -> i32;

static FORWARD: LazyLock<Option<Forward>> = LazyLock::new(|| {
    // By its name, since Python loads it where a search of the whole process would not find it.
    // SAFETY: the type is that of `c_shim_cuda.h`, and libtorch holds the library for as long as it runs.
    unsafe {
        let library = Library::open(Some("libtorch_cuda.so"), libc::RTLD_NOW | libc::RTLD_NOLOAD).ok()?;
        library.get(b"aoti_torch_cuda__flash_attention_forward").ok().map(|found| *found)
    }
});

/// Spans as the kernel takes them: runs of consecutive queries, each of which ends where its keys do.
#[derive(Debug)]
pub(crate) struct Runs {
    /// The rows of keys to lay end to end, unless they lie so already.
    gathered: Option<Tensor>,
    query_starts: Tensor,
    key_starts: Tensor,
    key_counts: Tensor,
    /// The most queries, and the most keys, of any run.
    longest: [i64; 2],
}

/// The same in plain numbers: each run's queries, first key and number of keys, and the rows of those keys.
fn lay_out(spans: &[Span]) -> (Vec<[usize; 3]>, Vec<usize>) {
    let (mut runs, mut rows, mut start) = (Vec::new(), Vec::new(), 0);
    for Span { path, positions } in spans {
        // Passages of one work extend one another's keys, and so need no copy of their own.
        let shared = rows.len() - start;
        if !path.starts_with(&rows[start..]) {
            start = rows.len();
            rows.extend(path);
        } else {
            rows.extend(&path[shared..]);
        }
        let consecutive = positions.chunk_by(|position, next| position + 1 == *next);
        runs.extend(consecutive.map(|run| [run.len(), start, run[run.len() - 1] + 1]));
    }
    (runs, rows)
}

impl Runs {
    pub(crate) fn take(queries: &Tensor, scoring: Scoring) -> bool {
        static IS_SOUND: OnceLock<bool> = OnceLock::new();
        let Device::Cuda(index) = queries.device() else { return false };
        queries.kind() == Kind::BFloat16
            && scoring.cap.is_none()
            && queries.size().last().is_some_and(|width| width % 8 == 0 && *width <= 256)
            && Driver::has_ampere(index)
            && *IS_SOUND.get_or_init(|| Self::agrees_with_the_cpu(queries.device()).unwrap_or(false))
    }

    /// The kernel is internal to libtorch, and builds and cards differ. A wrong result would be silent, so it must first
    /// give what the CPU does: with shared keys, gaps, a window, and single queries, which take a path of their own.
    fn agrees_with_the_cpu(device: Device) -> Result<bool, Error> {
        let waves = |rows: i64, heads: i64, rate: f64| {
            let steps = Tensor::f_arange(rows * heads * 64, (Kind::Double, Device::Cpu))?;
            steps
                .f_square()?
                .f_mul_scalar(rate)?
                .f_sin()?
                .f_view([rows, heads, 64])?
                .f_to_kind(Kind::BFloat16)
        };
        let paths: [Vec<usize>; 3] =
            [(0..20).collect(), (0..150).collect(), (0..7).chain(150..300).collect()];
        for (asking, window) in [(9, None), (9, Some(12)), (1, None), (1, Some(12))] {
            let span = |path: &Vec<usize>| {
                let positions = [3].into_iter().chain(path.len() - asking..path.len()).collect();
                Span { path: path.clone(), positions }
            };
            let (spans, scoring) = (paths.each_ref().map(span), Scoring { scale: 0.5, window, cap: None });
            let inputs =
                [waves(3 * (asking as i64 + 1), 4, 0.37)?, waves(300, 2, 0.11)?, waves(300, 2, 0.53)?];
            let sent = [send(&inputs[0], device)?, send(&inputs[1], device)?, send(&inputs[2], device)?];
            let found =
                Self::of(&spans, device)?.attend(sent.each_ref(), scoring)?.f_to_device(Device::Cpu)?;
            if !found.f_allclose(&kernels::attend(inputs.each_ref(), &spans, scoring)?, 0.0, 0.03, false)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) fn of(spans: &[Span], device: Device) -> Result<Self, Error> {
        let (runs, rows) = lay_out(spans);
        let list = |values: &mut dyn Iterator<Item = usize>| {
            send(&Tensor::f_from_slice(&values.map(|value| value as i32).collect::<Vec<_>>())?, device)
        };
        let query_ends = runs.iter().scan(0, |end, [queries, ..]| {
            *end += queries;
            Some(*end)
        });
        let is_in_place = rows.iter().copied().eq(0..rows.len());
        Ok(Self {
            gathered: (!is_in_place).then(|| list(&mut rows.iter().copied())).transpose()?,
            query_starts: list(&mut [0].into_iter().chain(query_ends))?,
            key_starts: list(&mut runs.iter().map(|run| run[1]).chain([rows.len()]))?,
            key_counts: list(&mut runs.iter().map(|run| run[2]))?,
            longest: [0, 2].map(|part| runs.iter().map(|run| run[part] as i64).max().unwrap_or(0)),
        })
    }

    pub(crate) fn attend(
        &self,
        [queries, keys, values]: [&Tensor; 3],
        scoring: Scoring,
    ) -> Result<Tensor, Error> {
        let gather = |x: &Tensor| {
            self.gathered.as_ref().map_or_else(|| x.f_contiguous(), |rows| x.f_index_select(0, rows))
        };
        let (queries, keys, values) = (queries.f_contiguous()?, gather(keys)?, gather(values)?);
        let window = scoring.window.map(|window| [window.min(i32::MAX as usize) as i64 - 1, 0]);
        let [before, after] =
            [0, 1].map(|side| window.as_ref().map_or(ptr::null(), |sides| &raw const sides[side]));
        let mut returned = [ptr::null_mut(); 5];
        let [result, log_sums, random_state, unused, mask] = returned.each_mut().map(ptr::from_mut);
        // SAFETY: a handle is a pointer to an `at::Tensor`, as tch's is. The lists stay within the tensors, and each
        // tensor that comes back is newly allocated, and is owned once.
        let [result, ..] = unsafe {
            let status = FORWARD.map(|forward| {
                forward(
                    queries.as_ptr(),
                    keys.as_ptr(),
                    values.as_ptr(),
                    &self.query_starts.as_ptr(),
                    &self.key_starts.as_ptr(),
                    self.longest[0],
                    self.longest[1],
                    0.0,
                    1,
                    0,
                    &scoring.scale,
                    before,
                    after,
                    &self.key_counts.as_ptr(),
                    ptr::null(),
                    result,
                    log_sums,
                    random_state,
                    unused,
                    mask,
                )
            });
            if status != Some(0) {
                return Err(TchError::Torch("FlashAttention failed, perhaps out of memory".into()).into());
            }
            returned.map(|tensor| Tensor::from_ptr(tensor))
        };
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_that_extends_the_last_shares_its_keys() {
        let span =
            |path: &[usize], positions: &[usize]| Span { path: path.into(), positions: positions.into() };
        let spans = [span(&[0, 1], &[0, 1]), span(&[0, 1, 2, 3, 4], &[2, 4]), span(&[0, 5], &[1])];
        assert_eq!(
            lay_out(&spans),
            (vec![[2, 0, 2], [1, 0, 3], [1, 0, 5], [1, 5, 2]], vec![0, 1, 2, 3, 4, 0, 5])
        );
    }
}
