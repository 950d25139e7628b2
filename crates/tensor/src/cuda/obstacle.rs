//! Why a GPU that is there cannot be used, and what to install.

use std::{env, fmt, fs};

use dissensus_build::LIBTORCH_VERSION;

use super::driver::{Card, Driver};

/// Each wheel's CUDA, newest first, with the least and greatest compute capability that it has kernels for, and
/// the oldest driver that runs it. Any driver of a major version runs all of that version.
const WHEELS: [Wheel; 3] = [
    Wheel { cuda: (13, 0), capabilities: [(7, 5), (12, 9)], driver: 580 },
    Wheel { cuda: (12, 6), capabilities: [(5, 0), (9, 9)], driver: 525 },
    Wheel { cuda: (12, 8), capabilities: [(7, 5), (12, 9)], driver: 570 },
];

struct Wheel {
    cuda: (u32, u32),
    capabilities: [(u32, u32); 2],
    driver: u32,
}

/// What is known of a GPU that cannot be used. Its text names the driver, and the wheel to install.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Obstacle {
    card: Option<Card>,
    /// The newest CUDA that the driver runs.
    driver: Option<(u32, u32)>,
    cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Cause {
    NoDriverLibrary,
    DriverFailed(i32),
    NotLinked,
    NotSeen,
    KernelFailed(String),
}

impl Obstacle {
    /// `None` if the machine has no GPU, or the user has hidden it. `failure` is that of a kernel, if one was tried.
    pub(super) fn find(index: usize, is_linked: bool, failure: Option<String>) -> Option<Self> {
        let driver = Driver::load();
        let card = driver.and_then(|driver| driver.card(index).or_else(|| driver.card(0)));
        let is_hidden =
            env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|shown| ["", "-1"].contains(&shown.trim()));
        let cause = match (failure, driver) {
            (Some(failure), _) => Cause::KernelFailed(failure),
            _ if is_hidden => return None,
            _ if card.is_some() => {
                if is_linked {
                    Cause::NotSeen
                } else {
                    Cause::NotLinked
                }
            }
            (None, Some(driver)) => Cause::DriverFailed(driver.failure()?),
            (None, None) => has_device_file().then_some(Cause::NoDriverLibrary)?,
        };
        Some(Self { card, driver: driver.and_then(Driver::version), cause })
    }

    fn remedy(&self) -> String {
        let fits_card = |wheel: &&Wheel| {
            let [least, greatest] = wheel.capabilities;
            self.card.as_ref().is_none_or(|card| (least..=greatest).contains(&card.capability))
        };
        let fits_driver = |wheel: &&Wheel| self.driver.is_none_or(|(major, _)| major >= wheel.cuda.0);
        let Some(newest) = WHEELS.iter().find(fits_card) else {
            return format!("No wheel of PyTorch {LIBTORCH_VERSION} has kernels for it, so use another GPU");
        };
        let Wheel { cuda: (major, minor), driver, .. } =
            WHEELS.iter().filter(fits_card).find(fits_driver).unwrap_or(newest);
        format!(
            "With an NVIDIA driver of version {driver} or later, run `pip install torch=={LIBTORCH_VERSION} --index-url \
             https://download.pytorch.org/whl/cu{major}{minor}`, set LIBTORCH to that `torch` folder, and build again"
        )
    }
}

/// As in a container that was given the GPU and not the driver's libraries.
fn has_device_file() -> bool {
    let is_card =
        |name: &str| name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok());
    fs::read_dir("/dev")
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| is_card(&entry.file_name().to_string_lossy()))
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.card {
            Some(Card { name, capability: (major, minor) }) => {
                write!(
                    f,
                    "this machine's GPU ({name}, compute capability {major}.{minor}) cannot be used: "
                )?;
            }
            None => write!(f, "this machine's GPU cannot be used: ")?,
        }
        match &self.cause {
            Cause::NoDriverLibrary => {
                write!(f, "the driver's libcuda.so.1 is not installed, or not in this container")?
            }
            Cause::DriverFailed(status) => {
                write!(f, "the driver fails to start with error {status}; see what `nvidia-smi` says")?
            }
            Cause::NotLinked => write!(f, "this program's libtorch has no CUDA")?,
            Cause::NotSeen => write!(f, "this program's libtorch needs a newer driver")?,
            Cause::KernelFailed(failure) => write!(f, "a first kernel failed ({failure})")?,
        }
        if let Some((major, minor)) = self.driver {
            write!(f, ". Its driver supports CUDA {major}.{minor}")?;
            if major < WHEELS[0].cuda.0 {
                write!(f, ", and PyPI's wheel needs driver {} or later", WHEELS[0].driver)?;
            }
        }
        write!(f, ". {}", self.remedy())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wheel_fits_both_the_card_and_the_driver() {
        for (capability, driver, remedy) in [
            ((9, 0), (12, 4), "whl/cu126"),
            ((9, 0), (13, 0), "whl/cu130"),
            ((7, 0), (13, 0), "whl/cu126"),
            ((10, 0), (12, 8), "whl/cu128"),
            ((8, 0), (11, 8), "version 580 or later"),
            ((3, 7), (11, 4), "No wheel"),
        ] {
            let card = Some(Card { name: "a card".into(), capability });
            let message = Obstacle { card, driver: Some(driver), cause: Cause::NotSeen }.to_string();
            assert!(message.contains(remedy), "{message}");
        }
    }
}
