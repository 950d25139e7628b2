//! Which of many tests to believe.

use statrs::distribution::{ContinuousCDF, Normal};

/// The smallest size among normal test statistics that Benjamini and Hochberg's rule accepts at this
/// false discovery rate, two-sided. Infinite if it accepts none.
pub fn discovery_threshold(statistics: &[f32], rate: f64) -> f32 {
    let normal = Normal::standard();
    let rate = if rate > 0.0 { rate.min(1.0) } else { 0.0 };
    let floor = normal.inverse_cdf(1.0 - rate / 2.0) as f32;
    let mut sizes: Vec<f32> = statistics.iter().map(|z| z.abs()).filter(|&size| size >= floor).collect();
    sizes.sort_unstable_by(|a, b| b.total_cmp(a));
    let passes = |&(rank, &size): &(usize, &f32)| {
        2.0 * normal.sf(size.into()) <= rate * (rank + 1) as f64 / statistics.len() as f64
    };
    sizes.iter().enumerate().rfind(passes).map_or(f32::INFINITY, |(_, &size)| size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_discovery_carries_the_earlier_ones() {
        // p is 0.0278, 0.0357, 0.0366 and 0.62, against 0.0125, 0.025, 0.0375 and 0.05.
        assert_eq!(discovery_threshold(&[2.2, -2.1, 2.09, 0.5], 0.05), 2.09);
        assert_eq!(discovery_threshold(&[2.2, 1.0, 0.0, 0.5], 0.05), f32::INFINITY);
    }
}
