//! Processes with a known structure, and how much of it a fit recovers.

use dissensus_stats::Assignment;
use dissensus_tensor::{linear, to_vec};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor, kind::FLOAT_CPU};

use crate::{Error, Series, Structure};

/// A long series is made as documents of this many rows, after as many that are dropped.
const DOCUMENT: i64 = 250;

/// A process with Laplace noise of scale 1. Its matrices are laid out as a [`Structure`]'s are.
#[derive(Debug)]
pub struct Planted {
    /// `[width, latents]`
    pub mixing: Tensor,
    /// `[effect, cause]`
    pub instant: Tensor,
    /// `[lags, effect, cause]`, from lag 1.
    pub delayed: Tensor,
}

/// How near a fit is to the truth, once its latents are matched with the true ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Score {
    /// The mean absolute cosine between matched latents' values, uncentred.
    pub mcc: f64,
    /// The same for a fit that unmixes the noise and takes no same-token relation.
    pub mcc_without_instant: f64,
    /// F1 over the presence of same-token relations.
    pub instant_f1: f64,
    /// The same for delayed ones.
    pub delayed_f1: f64,
}

struct Draws(ChaCha8Rng);

impl Draws {
    fn uniform(&mut self, shape: &[i64]) -> Result<Tensor, Error> {
        let values: Vec<f32> = (0..shape.iter().product()).map(|_: i64| self.0.random()).collect();
        // Half a step up, so that no value is 0.
        Ok(Tensor::f_from_slice(&values)?
            .f_view(shape)?
            .f_add_scalar_(2.0_f64.powi(-25))?
            .f_clamp_max_(1.0 - 2.0_f64.powi(-24))?)
    }

    fn laplace(&mut self, shape: &[i64]) -> Result<Tensor, Error> {
        let centred = self.uniform(shape)?.f_sub_scalar_(0.5)?;
        Ok(centred.f_abs()?.f_mul_scalar_(-2.0)?.f_log1p_()?.f_copysign(&centred)?)
    }

    fn normal(&mut self, count: i64) -> Result<Tensor, Error> {
        Ok(self.uniform(&[count; 2])?.f_special_ndtri()?)
    }

    fn rotation(&mut self, count: i64) -> Result<Tensor, Error> {
        let (q, r) = Tensor::f_linalg_qr(&self.normal(count)?, "reduced")?;
        Ok(q.f_mul(&r.f_diagonal(0, 0, 1)?.f_sign()?)?.f_contiguous()?)
    }

    /// Each entry is present with this probability, and then of either sign and a size in the range.
    fn sparse(&mut self, shape: &[i64], share: f64, [least, most]: [f64; 2]) -> Result<Tensor, Error> {
        let sizes = self.uniform(shape)?.f_mul_scalar(most - least)?.f_add_scalar(least)?;
        Ok(sizes
            .f_copysign(&self.uniform(shape)?.f_sub_scalar(0.5)?)?
            .f_mul(&self.uniform(shape)?.f_lt(share)?)?)
    }
}

impl Planted {
    /// The three-dimensional example of Song et al. (arXiv 2509.23323). It is explosive, and so is for [`pairs`](Self::pairs).
    pub fn three(seed: u64) -> Result<Self, Error> {
        let delayed =
            Tensor::f_from_slice(&[0.4_f32, 0.6, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0])?.f_view([1, 3, 3])?;
        Ok(Self {
            mixing: Draws(ChaCha8Rng::seed_from_u64(seed)).rotation(3)?,
            instant: chain(3, 0.2)?,
            delayed,
        })
    }

    /// Their scaling experiment: a chain of weight 0.5, and a rotation cut to its diagonal and a tenth of its upper triangle.
    pub fn scaling(latents: usize, seed: u64) -> Result<Self, Error> {
        let (mut draws, count) = (Draws(ChaCha8Rng::seed_from_u64(seed)), latents as i64);
        let kept =
            draws.uniform(&[count; 2])?.f_lt(0.1)?.f_triu(1)?.f_add(&Tensor::f_eye(count, FLOAT_CPU)?)?;
        let delayed = draws.rotation(count)?.f_mul(&kept)?.f_unsqueeze(0)?;
        Ok(Self { mixing: draws.rotation(count)?, instant: chain(count, 0.5)?, delayed })
    }

    /// A Gaussian mixing, and random sparse graphs. Each latent has about one same-token cause, of weight 0.3 to
    /// 0.7; at each lag it acts on itself and on about two others, scaled so that the process is stable.
    pub fn random(latents: usize, lags: usize, seed: u64) -> Result<Self, Error> {
        let (mut draws, count, lags) = (Draws(ChaCha8Rng::seed_from_u64(seed)), latents as i64, lags as i64);
        let instant = draws.sparse(&[count; 2], 2.0 / count as f64, [0.3, 0.7])?.f_tril(-1)?;
        let own = draws.sparse(&[lags, count], 1.0, [0.2, 0.4])?.f_diag_embed(0, 1, 2)?;
        let others = draws.sparse(&[lags, count, count], 2.0 / count as f64, [0.2, 0.4])?;
        let mut delayed = own.f_add(&others.f_mul(&own.f_eq(0.0)?)?)?;
        while crate::fit::spectral_radius(
            &instant.f_to_kind(Kind::Double)?,
            &delayed.f_to_kind(Kind::Double)?,
        )? > 0.9
        {
            delayed = delayed.f_mul_scalar(0.9)?;
        }
        Ok(Self { mixing: draws.normal(count)?, instant, delayed })
    }

    /// This many documents of one window each, as in the published experiments: the past is uniform on 0 to 1.
    pub fn pairs(&self, documents: usize, seed: u64) -> Result<Series, Error> {
        self.simulate([documents as i64, 0, self.delayed.size3()?.0 + 1], seed)
    }

    /// About this many rows of the running process, in documents of 250.
    pub fn series(&self, rows: usize, seed: u64) -> Result<Series, Error> {
        self.simulate([(rows as i64 / DOCUMENT).max(1), DOCUMENT, DOCUMENT], seed)
    }

    fn simulate(&self, [documents, dropped, length]: [i64; 3], seed: u64) -> Result<Series, Error> {
        let ((lags, count, _), width) = (self.delayed.size3()?, self.mixing.size2()?.0);
        let mut draws = Draws(ChaCha8Rng::seed_from_u64(seed));
        draws.0.set_stream(1);
        let spread = Tensor::f_eye(count, FLOAT_CPU)?.f_sub(&self.instant)?.f_inverse()?;
        // A long chain's tail is denormal, which makes products a hundred times slower.
        let spread = spread.f_masked_fill(&spread.f_abs()?.f_lt(1e-12)?, 0.0)?.f_contiguous()?;
        let x = Tensor::f_empty([documents, length, width], FLOAT_CPU)?;
        for part in x.f_split(((1 << 21) / count).max(1), 0)? {
            let (shape, mut past) = ([part.size3()?.0, count], Vec::new());
            for time in 0..dropped + length {
                let now = if time < lags {
                    draws.uniform(&shape)?
                } else {
                    let add = |sum: Tensor, lag: i64| {
                        sum.f_add(&linear(&past[lag as usize], &self.delayed.f_select(0, lag)?, None)?)
                            .map_err(Error::from)
                    };
                    linear(&(0..lags).try_fold(draws.laplace(&shape)?, add)?, &spread, None)?
                };
                if time >= dropped {
                    part.f_select(1, time - dropped)?.f_copy_(&linear(&now, &self.mixing, None)?)?;
                }
                past.insert(0, now);
                past.truncate(lags as usize);
            }
        }
        Series::new(
            x.f_view([-1, width])?,
            Some(&(0..=documents).map(|document| document * length).collect::<Vec<_>>()),
        )
    }

    /// The true latents of some of a series' rows.
    pub fn latents(&self, x: &Tensor) -> Result<Tensor, Error> {
        let unmixing = self.mixing.f_to_kind(Kind::Double)?.f_pinverse(1e-12)?.f_to_kind(Kind::Float)?;
        Ok(linear(x, &unmixing.f_contiguous()?, None)?)
    }

    /// Scores a fit on the first 20,000 rows of a series of this process.
    pub fn score(&self, found: &Structure, series: &Series) -> Result<Score, Error> {
        let x = series.rows(0..series.shape()[0].min(20_000))?;
        let noise = found.unmixing.f_sub(&found.instant.f_matmul(&found.unmixing)?)?;
        let (matching, without) = (self.matching(&found.unmixing, &x)?, self.matching(&noise, &x)?);
        let order =
            Tensor::f_from_slice(&matching.pairs.iter().map(|pair| pair.1 as i64).collect::<Vec<_>>())?;
        let f1 = |truth: &Tensor, found: &Tensor| -> Result<f64, Error> {
            let (truth, found) =
                (truth.f_ne(0.0)?, found.f_index_select(-1, &order)?.f_index_select(-2, &order)?.f_ne(0.0)?);
            let count = |present: &Tensor| present.f_sum(None)?.f_double_value(&[]);
            let all = count(&truth)? + count(&found)?;
            Ok(if all == 0.0 { 1.0 } else { 2.0 * count(&truth.f_logical_and(&found)?)? / all })
        };
        Ok(Score {
            mcc: matching.mean(),
            mcc_without_instant: without.mean(),
            instant_f1: f1(&self.instant, &found.instant)?,
            delayed_f1: f1(&self.delayed, &found.delayed)?,
        })
    }

    fn matching(&self, unmixing: &Tensor, x: &Tensor) -> Result<Assignment, Error> {
        let unit = |values: Tensor| values.f_div(&values.f_norm_scalaropt_dim(2.0, [0], true)?);
        let cosines =
            unit(self.latents(x)?)?.f_tr()?.f_matmul(&unit(linear(x, unmixing, None)?)?)?.f_abs()?;
        let (rows, columns) = cosines.size2()?;
        Ok(Assignment::of_matrix([rows as usize, columns as usize], &to_vec(&cosines)?))
    }
}

fn chain(count: i64, weight: f64) -> Result<Tensor, Error> {
    Ok(Tensor::f_full([count - 1], weight, FLOAT_CPU)?.f_diag(-1)?)
}
