//! A call into the library: without the GIL, with progress, and ended by Ctrl-C or by an exception in a callback.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use dissensus::model::HubOptions;
use dissensus::{ErrorKind, Observer, Progress};
use pyo3::prelude::*;

/// Python is asked for its signals, and told of progress, no more often than this. So a short call shows nothing.
const BETWEEN_REPORTS: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Call(Arc<Mutex<State>>);

struct State {
    /// What Python raised meanwhile. It takes the place of the error with which the library then ends.
    raised: Option<PyErr>,
    reported: Instant,
    is_showing: bool,
}

/// Does `work` while other Python threads run.
pub(crate) fn call<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Call) -> anyhow::Result<T> + Send,
) -> PyResult<T> {
    let call =
        Call(Arc::new(Mutex::new(State { raised: None, reported: Instant::now(), is_showing: false })));
    let outcome = py.detach(|| work(&call));
    call.state().raised.take().map_or(Ok(()), Err)?;
    outcome.or_else(|error| {
        let kind = format!("{:?}", dissensus::kind_of(&*error).unwrap_or(ErrorKind::Invalid));
        Err(PyErr::from_value(reporting(py)?.call_method1("Error", (format!("{error:#}"), kind))?))
    })
}

fn reporting(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("dissensus._reporting")
}

impl Call {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs some Python. It is `None` if that raises, or if anything has before.
    pub(crate) fn python<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Option<T> {
        if self.state().raised.is_some() {
            return None;
        }
        Python::attach(work).map_err(|error| self.state().raised = Some(error)).ok()
    }

    /// Returns whether the work should go on.
    pub(crate) fn report(&self, what: &str, done: usize, total: usize) -> bool {
        let mut state = self.state();
        let ends_a_line = total == 0 || state.is_showing && done >= total;
        if !ends_a_line && state.reported.elapsed() < BETWEEN_REPORTS {
            return state.raised.is_none();
        }
        (state.reported, state.is_showing) = (Instant::now(), done < total);
        drop(state);
        self.python(|py| {
            py.check_signals()
                .and_then(|()| reporting(py)?.call_method1("tell", (what, done, total)).map(drop))
        })
        .is_some()
    }

    pub(crate) fn observer(&self) -> impl Observer {
        |progress: &Progress<'_>| {
            if !self.report(progress.what, progress.done, progress.total) {
                progress.cancel();
            }
        }
    }

    pub(crate) fn hub(&self) -> HubOptions {
        let (shown, asked) = (self.clone(), self.clone());
        HubOptions {
            progress: Some(Arc::new(move |file, received, total| {
                let [done, total] = [received, total].map(|bytes| bytes.div_ceil(1_000_000).max(1) as usize);
                shown.report(&format!("Downloading {file} (MB)"), done, total);
            })),
            is_cancelled: Some(Arc::new(move || asked.state().raised.is_some())),
            ..HubOptions::default()
        }
    }
}

/// What one call uses at a time. Waiting instead would hang a callback that uses it again.
pub(crate) fn borrow<'a, T>(what: &str, shared: &'a Mutex<T>) -> anyhow::Result<MutexGuard<'a, T>> {
    shared.clear_poison();
    shared.try_lock().map_err(|_| {
        anyhow::anyhow!("the {what} is in use, by another thread or by the call that runs this one")
    })
}
