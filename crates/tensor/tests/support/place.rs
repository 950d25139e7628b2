//! Where the numerical tests compute and find their files, so that their programs can be carried to another
//! machine. Each crate's tests include it.
#![allow(dead_code, reason = "each test program uses a part")]

use std::env;
use std::path::{Path, PathBuf};

use dissensus_tensor::tch::{Device, Kind};
use dissensus_tensor::{Dtype, Placement};

/// `DISSENSUS_TEST_DEVICE` or else the CPU, in f32. A device that is not there fails the test.
pub(crate) fn placement() -> Placement {
    let device = env::var("DISSENSUS_TEST_DEVICE").unwrap_or("cpu".into());
    Placement::new(device.parse().unwrap(), Dtype::F32).unwrap()
}

pub(crate) fn device() -> Device {
    placement().device
}

pub(crate) fn floats() -> (Kind, Device) {
    (Kind::Float, device())
}

/// In `DISSENSUS_FIXTURES`, as for values made afresh, or else in the checkout.
pub(crate) fn fixture(path: &str) -> PathBuf {
    let committed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    env::var_os("DISSENSUS_FIXTURES").map_or(committed, PathBuf::from).join(path)
}
