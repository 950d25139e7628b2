//! A study's results together with the pairs behind them.

use dissensus_corpus::{Corpus, Pair, Passage, Work};
use dissensus_stats::{Covariate, Design};
use ndarray::Array2;

use crate::pairs::Pairs;
use crate::{FeatureFindings, Reading, Results};

/// All that a report shows.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Findings {
    /// The results.
    pub results: Results,
    /// The passages.
    pub passages: Vec<Passage>,
    /// The works, if the corpus has any.
    pub works: Vec<Work>,
    /// Each passage's probability of yes and of no, if the forced reading ran.
    pub answers: Option<Vec<[f64; 2]>>,
    /// Every pair, kept or not.
    pub pairs: Vec<PairRow>,
    /// The controls, each with a value for every pair.
    pub controls: Vec<Covariate>,
    /// The gaps of each reading that ran.
    pub gaps: Vec<ReadingGaps>,
    /// What lies behind the results on features.
    pub features: FeatureFindings,
    /// For each reading that the lens compared, `[pairs, layers]`.
    pub lens_gaps: Vec<Array2<f64>>,
}

/// A pair and its part in the regression.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PairRow {
    /// Its passages, its question and its kind.
    pub pair: Pair,
    /// Zero if matching dropped it.
    pub weight: f64,
}

/// One reading's gap for every pair.
#[derive(Debug, Clone, PartialEq)]
pub struct ReadingGaps {
    /// The reading.
    pub reading: Reading,
    /// Cosine distances, `[pairs, layers]`.
    pub gaps: Array2<f64>,
    /// At the reading's peak, what the controls leave of each gap, in units of the effect; `None` if dropped.
    pub adjusted: Vec<Option<f64>>,
}

impl Findings {
    pub(crate) fn new(
        results: Results,
        corpus: &Corpus,
        pairs: Pairs,
        design: &Design,
        gaps: Vec<ReadingGaps>,
        answers: Option<Vec<[f64; 2]>>,
    ) -> Self {
        let rows = pairs.pairs.iter().zip(design.weights()).map(|(&pair, &weight)| PairRow { pair, weight });
        Self {
            results,
            passages: corpus.passages().to_vec(),
            works: corpus.works().to_vec(),
            answers,
            pairs: rows.collect(),
            controls: pairs.covariates,
            gaps,
            features: FeatureFindings::default(),
            lens_gaps: Vec::new(),
        }
    }
}
