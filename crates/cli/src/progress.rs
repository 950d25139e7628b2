//! Progress on standard error: a bar on a terminal, and a line now and then in a log.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dissensus::lens::FitProgress;
use dissensus::store::{DownloadProgress, PauseNotice};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const LOG_INTERVAL: Duration = Duration::from_secs(15);

pub(crate) struct Meter {
    bar: ProgressBar,
    logged: Instant,
}

impl Meter {
    pub(crate) fn new(what: String, total: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
        let bar = ProgressBar::new(total).with_message(what).with_finish(ProgressFinish::AndClear);
        Self {
            bar: bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
            logged: Instant::now(),
        }
    }

    pub(crate) fn set(&mut self, done: u64) {
        self.bar.set_position(done);
        if self.bar.is_hidden() && self.logged.elapsed() > LOG_INTERVAL {
            note!("{}: {done} of {}", self.bar.message(), self.bar.length().unwrap_or(done));
            self.logged = Instant::now();
        }
    }
}

/// One meter after another, for work whose stages report by name.
#[derive(Default)]
pub(crate) struct Stages(Option<Meter>);

impl Stages {
    pub(crate) fn set(&mut self, what: &str, done: usize, total: usize) {
        self.0.take_if(|meter| meter.bar.message() != what || meter.bar.length() != Some(total as u64));
        self.0.get_or_insert_with(|| Meter::new(what.into(), total as u64)).set(done as u64);
    }
}

/// A lens's fit: what it leaves out and takes from the cache, and then its prompts.
#[derive(Default)]
pub(crate) struct LensFit(Option<Meter>);

impl LensFit {
    pub(crate) fn set(
        &mut self,
        FitProgress { done, from_cache, at_most, too_short, roughness }: FitProgress,
    ) {
        let meter = self.0.get_or_insert_with(|| {
            if too_short > 0 {
                note!("Prompts too short for the lens, and left out: {too_short}");
            }
            if from_cache > 0 {
                note!("Prompts of the lens that come from the cache: {from_cache}");
            }
            Meter::new(String::new(), at_most as u64)
        });
        let roughness = roughness.map(|roughness| format!(" (roughness {roughness:.3})")).unwrap_or_default();
        meter.bar.set_message(format!("Fitting the lens{roughness}"));
        meter.set(done as u64);
    }
}

/// Shows each download of a megabyte or more.
pub(crate) fn downloads() -> DownloadProgress {
    let current: Mutex<Option<Meter>> = Mutex::new(None);
    Arc::new(move |file, received, total| {
        let Ok(mut meter) = current.lock() else { return };
        if received >= total || total < 1_000_000 {
            *meter = None;
        } else {
            meter
                .get_or_insert_with(|| Meter::new(format!("Downloading {file} (MB)"), total / 1_000_000))
                .set(received / 1_000_000);
        }
    })
}

pub(crate) fn pauses() -> PauseNotice {
    Arc::new(|cause, pause| {
        note!("{}; trying again in {:.1} s", crate::printable(cause), pause.as_secs_f64())
    })
}
