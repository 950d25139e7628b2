//! What identifies the structure, as measured on the series.

use serde::{Deserialize, Serialize};

/// The checks of a fit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assumptions {
    /// The rows that were predicted from their past.
    pub windows: usize,
    /// The series' width.
    pub width: usize,
    /// Its rank, which no number of latents may exceed.
    pub rank: usize,
    /// The latents.
    pub latents: usize,
    /// The share of the series' variance that they hold.
    pub explained: f64,
    /// The rank of the longest lag's matrix. The proof of identifiability asks for it to be full.
    pub last_lag_rank: usize,
    /// How fast a disturbance grows in the long run. The process is stable if this is under 1.
    pub spectral_radius: f64,
    /// The latents whose noise cannot be told from Gaussian, by skew and kurtosis. At most one may be so.
    pub gaussian: Vec<usize>,
    /// The median of the noises' excess kurtosis: 0 for a Gaussian, and 3 for Laplace noise.
    pub kurtosis: f64,
    /// The root mean square correlation between the sizes of two noises, among up to 128. It is near 0 if they are independent.
    pub dependence: f64,
    /// Whether the unmixing of the noise settled.
    pub converged: bool,
    /// The same-token relations that one delayed relation would explain as well. They were kept because
    /// they leave the mixing's columns nearer orthogonal.
    pub ties: usize,
}

/// Above this correlation, and above chance, the noises are said to depend on one another.
const MOST_DEPENDENCE: f64 = 0.02;

impl Assumptions {
    /// A sentence for each assumption that does not hold.
    pub fn objections(&self) -> Vec<String> {
        let Self { latents, spectral_radius, dependence, last_lag_rank, .. } = *self;
        let checks = [
            (
                spectral_radius >= 1.0,
                format!("The process is not stable: its spectral radius is {spectral_radius:.2}."),
            ),
            (
                self.gaussian.len() > 1,
                format!(
                    "The noise of {} of the {latents} latents looks Gaussian, so those latents and their relations are not identified.",
                    self.gaussian.len()
                ),
            ),
            (
                dependence > MOST_DEPENDENCE.max(4.0 / (self.windows as f64).sqrt()),
                format!(
                    "The noises are not independent: their sizes typically correlate by {dependence:.2}."
                ),
            ),
            (
                last_lag_rank < latents,
                format!(
                    "The longest lag's matrix has rank {last_lag_rank} of {latents}, so the proof of identifiability does not apply."
                ),
            ),
            (
                !self.converged,
                "The unmixing of the noise did not settle, so another seed may give other latents.".into(),
            ),
        ];
        checks.into_iter().filter(|(fails, _)| *fails).map(|(_, sentence)| sentence).collect()
    }
}
