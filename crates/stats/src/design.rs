//! All of the comparison that is settled before any gap is seen.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::adjust::Controls;
use crate::error::check_length;
use crate::matching::{match_pairs, means_by_kind};
use crate::{AuthorEffects, Error, Estimate, Matching, Settings};

/// What the comparison needs to know of a pair. The numbers are labels, and need not be consecutive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pair {
    /// The question that both passages answer.
    pub question: usize,
    /// Whether they disagree.
    pub different: bool,
    /// The works that they come from.
    pub works: [usize; 2],
    /// Their authors, where known.
    pub authors: [Option<usize>; 2],
}

/// Something other than stance that may set a pair apart.
#[derive(Debug, Clone, PartialEq)]
pub struct Covariate {
    /// What it is called in the balance table.
    pub name: String,
    /// One value for each pair.
    pub values: Vec<f64>,
    /// Whether to match on it as well as adjust for it.
    pub match_on: bool,
}

/// Pairs that are matched, weighted and ready to judge gaps.
pub struct Design {
    pub(crate) settings: Settings,
    pub(crate) pairs: Vec<Pair>,
    covariates: Vec<Covariate>,
    weights: Vec<f64>,
    matching: Matching,
    informative: Vec<usize>,
    pub(crate) controls: Controls,
    /// What the controls leave of `different`, for each kept pair.
    pub(crate) contrast: Vec<f64>,
    /// The contrast's weighted sum of squares in each question.
    pub(crate) information: Array1<f64>,
}

impl Design {
    /// Matches and weights the pairs, and fits the controls.
    pub fn new(pairs: &[Pair], covariates: &[Covariate], settings: &Settings) -> Result<Self, Error> {
        settings.validate()?;
        for Covariate { name, values, .. } in covariates {
            check_values(name, ndarray::aview1(values).insert_axis(Axis(1)), pairs.len())?;
        }
        Self::informative(pairs)?;
        let (weights, matching) = match_pairs(pairs, covariates, settings);
        Self::weighted(pairs.to_vec(), covariates.to_vec(), weights, matching, settings)
    }

    /// The design whose effect is that of disagreeing among the pairs marked `inside`, as an
    /// interaction in the full model: the other pairs still inform every control.
    pub fn within(&self, inside: impl Fn(usize) -> bool) -> Result<Self, Error> {
        let pairs = self.pairs.iter().enumerate();
        let elsewhere =
            pairs.clone().map(|(index, pair)| f64::from(pair.different && !inside(index))).collect();
        let mut covariates = self.covariates.clone();
        covariates.push(Covariate { name: "different elsewhere".into(), values: elsewhere, match_on: false });
        let pairs = pairs.map(|(index, pair)| Pair { different: pair.different && inside(index), ..*pair });
        Self::weighted(
            pairs.collect(),
            covariates,
            self.weights.clone(),
            self.matching.clone(),
            &self.settings,
        )
    }

    fn informative(pairs: &[Pair]) -> Result<Vec<usize>, Error> {
        let different = pairs.iter().filter(|pair| pair.different).count();
        let informative = Some(Pair::informative_questions(pairs)).filter(|questions| !questions.is_empty());
        informative.ok_or(Error::NoUsablePairs { same: pairs.len() - different, different })
    }

    fn weighted(
        pairs: Vec<Pair>,
        covariates: Vec<Covariate>,
        weights: Vec<f64>,
        matching: Matching,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let informative = Self::informative(&pairs)?;
        let controls = Controls::new(&pairs, &weights, &covariates, settings.pairs_per_pairing);

        let different =
            Array2::from_shape_fn((pairs.len(), 1), |(index, _)| f64::from(pairs[index].different));
        let (mut contrast, mut information) = (Vec::new(), Array1::zeros(controls.questions.len()));
        controls.for_each_residual(different.view(), |question, row, left| {
            contrast.push(left[0]);
            information[question] += controls.weight[row] * left[0] * left[0];
        });
        if information.sum() < 1e-9 * weights.iter().sum::<f64>() {
            return Err(Error::Confounded);
        }
        Ok(Self {
            settings: *settings,
            pairs,
            covariates,
            weights,
            matching,
            informative,
            controls,
            contrast,
            information,
        })
    }

    /// The effect on each column of `gaps`, untested.
    pub fn effects(&self, gaps: ArrayView2<'_, f64>) -> Result<Vec<f64>, Error> {
        Ok((self.scores(&[gaps])?.by_question.sum_axis(Axis(0)) / self.information.sum()).to_vec())
    }

    /// Estimates and tests the effect on each column of `gaps`, which is `[pairs, columns]`.
    /// The adjusted p-values are corrected over all the columns.
    pub fn compare(&self, gaps: ArrayView2<'_, f64>) -> Result<Vec<Estimate>, Error> {
        Ok(self.estimate(&self.scores(&[gaps])?))
    }

    /// Each pair's weight in the regression; zero if matching dropped it.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// What matching did.
    pub fn matching(&self) -> &Matching {
        &self.matching
    }

    /// How style is controlled.
    pub fn author_effects(&self) -> AuthorEffects {
        self.controls.authors.kind
    }

    /// The questions that have both kinds of pair.
    pub fn informative_questions(&self) -> &[usize] {
        &self.informative
    }

    /// The smallest p that the test can give.
    pub fn smallest_p(&self) -> f64 {
        0.5_f64.powf(self.informative.len() as f64).max(1.0 / (self.settings.flips + 1) as f64)
    }

    /// The effect that one gap, tested alone, shows with the set power if the noise in the pairs is
    /// independent. `None` if no effect can be significant.
    pub fn detectable_effect(&self) -> Option<f64> {
        let t = StudentsT::new(0.0, 1.0, self.informative.len() as f64 - 1.0).ok()?;
        let squares =
            self.contrast.iter().zip(&self.controls.weight).map(|(left, weight)| (left * weight).powi(2));
        let standard_error = squares.sum::<f64>().sqrt() / self.information.sum();
        let multiple = t.inverse_cdf(1.0 - self.settings.alpha) + t.inverse_cdf(self.settings.power);
        (self.smallest_p() <= self.settings.alpha).then_some(multiple * standard_error)
    }

    /// The weighted mean gap of the kept agreeing pairs, and of the disagreeing ones, unadjusted.
    pub fn mean_gaps(&self, gaps: ArrayView1<'_, f64>) -> Result<[f64; 2], Error> {
        self.check_gaps(gaps.insert_axis(Axis(1)))?;
        Ok(means_by_kind(&self.pairs, &self.weights, |index| gaps[index]))
    }

    /// What the controls leave of each pair's gap, in the units of the effect; `None` for a dropped pair.
    pub fn adjusted_gaps(&self, gaps: ArrayView1<'_, f64>) -> Result<Vec<Option<f64>>, Error> {
        let gaps = gaps.insert_axis(Axis(1));
        let scale = self.scores(&[gaps])?.scales[0];
        let mut adjusted = vec![None; self.pairs.len()];
        self.controls.for_each_residual(gaps, |_, row, left| {
            adjusted[self.controls.pair[row]] = Some(left[0] * scale)
        });
        Ok(adjusted)
    }

    pub(crate) fn check_gaps(&self, gaps: ArrayView2<'_, f64>) -> Result<(), Error> {
        check_values("the gap", gaps, self.pairs.len())
    }
}

impl Pair {
    /// The questions that have both kinds of pair, in ascending order.
    pub fn informative_questions(pairs: &[Self]) -> Vec<usize> {
        let mut kinds = BTreeMap::new();
        for pair in pairs {
            kinds.entry(pair.question).or_insert([false; 2])[usize::from(pair.different)] = true;
        }
        kinds.into_iter().filter(|(_, kinds)| *kinds == [true; 2]).map(|(question, _)| question).collect()
    }
}

fn check_values(what: &str, values: ArrayView2<'_, f64>, pairs: usize) -> Result<(), Error> {
    check_length(what, values.nrows(), pairs)?;
    if values.fold(true, |finite, value| finite & value.is_finite()) {
        return Ok(());
    }
    let pair = values.rows().into_iter().take_while(|row| row.iter().all(|value| value.is_finite())).count();
    Err(Error::NotFinite { what: what.to_owned(), pair })
}

/// Numbers labels from 0 in order of first appearance, and counts the distinct ones.
pub(crate) fn number<T: Hash + Eq>(labels: impl Iterator<Item = T>) -> (Vec<usize>, usize) {
    let mut seen = HashMap::with_capacity(labels.size_hint().0);
    let numbers = labels.map(|label| {
        let next = seen.len();
        *seen.entry(label).or_insert(next)
    });
    (numbers.collect(), seen.len())
}
