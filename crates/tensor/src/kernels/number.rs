//! The two precisions, and the arithmetic that kernels share. All of it is written so that a loop over it vectorises.

use half::bf16;

pub(super) trait Number: bytemuck::Pod + Send + Sync {
    fn widened(self) -> f32;
    fn rounded(value: f32) -> Self;
}

impl Number for f32 {
    #[inline(always)]
    fn widened(self) -> f32 {
        self
    }

    #[inline(always)]
    fn rounded(value: f32) -> Self {
        value
    }
}

impl Number for bf16 {
    #[inline(always)]
    fn widened(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn rounded(value: f32) -> Self {
        // To the nearest, and on a tie to the even one. `from_f32` does the same with branches.
        let bits = value.to_bits();
        let nearest = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
        Self::from_bits(if value.is_nan() { Self::NAN.to_bits() } else { nearest as u16 })
    }
}

/// `e^x` within 3e-7 of its size. It is 0 below -87, stops growing above 88, and keeps a NaN.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, and leaves that plus the exponent's bias in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    const SERIES: [f32; 6] = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let x = x.clamp(-88.0, 88.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let rest = (ROUNDER - shifted).mul_add(LN_2[1], (ROUNDER - shifted).mul_add(LN_2[0], x));
    let mut series = 1.0_f32 / 720.0;
    for term in SERIES {
        series = series.mul_add(rest, term);
    }
    series * f32::from_bits(shifted.to_bits() << 23)
}
