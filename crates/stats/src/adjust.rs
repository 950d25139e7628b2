//! Weighted least squares on the controls, in time linear in the pairs.
//!
//! Question effects are taken off by centring within each question. Author effects stay sparse, so
//! that no pairs-by-effects matrix is ever built.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};

use crate::authors::AuthorColumns;
use crate::cholesky::Cholesky;
use crate::design::number;
use crate::{Covariate, Pair};

/// The controls of the kept pairs, which are called rows here and stand question by question.
pub(crate) struct Controls {
    /// Each row's index among all pairs.
    pub pair: Vec<usize>,
    pub weight: Vec<f64>,
    questions: Vec<Question>,
    /// The number of clusters: questions, with those that share pairs as one.
    pub clusters: usize,
    /// `[rows, covariates]`, centred within each question.
    covariates: Array2<f64>,
    pub authors: AuthorColumns,
    factor: Cholesky,
}

struct Question {
    rows: Range<usize>,
    cluster: usize,
    weight: f64,
    /// The weighted mean of each author column that occurs in the question.
    author_means: Vec<(usize, f64)>,
}

impl Controls {
    /// `authors` makes its columns from the kept pairs and their clusters.
    pub(crate) fn new(
        pairs: &[Pair],
        clusters: &[usize],
        weights: &[f64],
        covariates: &[Covariate],
        authors: impl FnOnce(&[Pair], &[usize]) -> AuthorColumns,
    ) -> Self {
        let mut pair: Vec<usize> = (0..pairs.len()).filter(|&index| weights[index] > 0.0).collect();
        pair.sort_by_key(|&index| pairs[index].question);
        let kept: Vec<Pair> = pair.iter().map(|&index| pairs[index]).collect();
        let (cluster, clusters) = number(pair.iter().map(|&index| clusters[index]));
        let mut controls = Self {
            weight: pair.iter().map(|&index| weights[index]).collect(),
            questions: Vec::new(),
            clusters,
            covariates: Array2::from_shape_fn((pair.len(), covariates.len()), |(row, at)| {
                covariates[at].values[pair[row]]
            }),
            authors: authors(&kept, &cluster),
            factor: Cholesky::new(&Array2::zeros((0, 0)), &[]),
            pair,
        };
        let mut sizes = vec![0.0; controls.columns()];
        for row in 0..kept.len() {
            controls.entries(row).for_each(|(column, x)| sizes[column] += controls.weight[row] * x * x);
        }
        for question in kept.chunk_by(|a, b| a.question == b.question) {
            controls.add_question(question.len(), &cluster);
        }
        controls.factor = Cholesky::new(&controls.gram(), &sizes);
        controls
    }

    /// Calls `visit(cluster, row, residuals)` with what the controls leave of each row of
    /// `values`, which is `[all pairs, columns]` with contiguous rows.
    pub(crate) fn for_each_residual(
        &self,
        values: ArrayView2<'_, f64>,
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) {
        let width = values.ncols();
        let of_row = |row: usize| {
            values.index_axis_move(ndarray::Axis(0), self.pair[row]).to_slice().unwrap_or_default()
        };
        let mut work = vec![0.0; width];
        let mut means = Array2::zeros((self.questions.len(), width));
        let mut slopes = Array2::zeros((self.columns(), width));
        for (index, question) in self.questions.iter().enumerate() {
            let mean = row_mut(&mut means, index);
            question.rows.clone().for_each(|row| add(mean, self.weight[row] / question.weight, of_row(row)));
            for row in question.rows.clone() {
                subtract(&mut work, of_row(row), mean);
                self.entries(row)
                    .for_each(|(column, x)| add(row_mut(&mut slopes, column), self.weight[row] * x, &work));
            }
        }
        self.factor.solve(&mut slopes);
        for (index, question) in self.questions.iter().enumerate() {
            let intercept = row_mut(&mut means, index);
            question
                .author_means
                .iter()
                .for_each(|&(column, x)| add(intercept, -x, row_mut(&mut slopes, column)));
            for row in question.rows.clone() {
                subtract(&mut work, of_row(row), intercept);
                self.entries(row).for_each(|(column, x)| add(&mut work, -x, row_mut(&mut slopes, column)));
                visit(question.cluster, row, &work);
            }
        }
    }

    /// For a residual with one value a row: `[clusters, columns]`, such that the squared norm of a
    /// signed sum of its rows is what the controls explain of the residual with those signs.
    pub(crate) fn overlap_by_cluster(&self, residual: &[f64]) -> Array2<f64> {
        let mut overlap = Array2::zeros((self.columns(), self.clusters));
        for question in &self.questions {
            for row in question.rows.clone() {
                self.entries(row).for_each(|(column, x)| {
                    overlap[[column, question.cluster]] += self.weight[row] * residual[row] * x
                });
            }
        }
        self.factor.whiten(&mut overlap);
        overlap.reversed_axes()
    }

    /// The weighted sum of squares that the controls leave of a gap that is zero outside `nonzero`,
    /// whose rows ascend. It costs what those rows do.
    pub(crate) fn left_of_sparse(&self, nonzero: &[(usize, f64)]) -> f64 {
        let (mut squares, mut products, mut rest) = (0.0, vec![0.0; self.columns()], nonzero);
        while let Some(&(first, _)) = rest.first() {
            let question =
                &self.questions[self.questions.partition_point(|question| question.rows.end <= first)];
            let (within, mut sum);
            ((within, rest), sum) =
                (rest.split_at(rest.partition_point(|(row, _)| *row < question.rows.end)), 0.0);
            for &(row, gap) in within {
                let weighted = self.weight[row] * gap;
                (sum, squares) = (sum + weighted, squares + weighted * gap);
                self.entries(row).for_each(|(column, x)| products[column] += weighted * x);
            }
            squares -= sum * sum / question.weight;
            question.author_means.iter().for_each(|&(column, x)| products[column] -= sum * x);
        }
        squares - self.factor.explained(&mut products)
    }

    /// How many numbers the controls fit.
    pub(crate) fn parameters(&self) -> usize {
        self.questions.len() + self.factor.rank()
    }

    fn columns(&self) -> usize {
        self.covariates.ncols() + self.authors.count
    }

    fn author_columns(&self, row: usize) -> impl Iterator<Item = usize> {
        self.authors.of_pair[row]
            .into_iter()
            .chain([self.authors.recurring[row]])
            .flatten()
            .map(|column| self.covariates.ncols() + column)
    }

    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let covariates = self.covariates.row(row).to_slice().unwrap_or_default();
        covariates.iter().copied().enumerate().chain(self.author_columns(row).map(|column| (column, 1.0)))
    }

    fn add_question(&mut self, length: usize, clusters: &[usize]) {
        let start = self.questions.last().map_or(0, |question| question.rows.end);
        let rows = start..start + length;
        let weights = ndarray::aview1(&self.weight[rows.clone()]);
        let weight = weights.sum();
        let mut covariates = self.covariates.slice_mut(s![rows.clone(), ..]);
        let means = weights.dot(&covariates) / weight;
        covariates -= &means;
        let mut author_means = BTreeMap::new();
        for row in rows.clone() {
            self.author_columns(row)
                .for_each(|column| *author_means.entry(column).or_insert(0.0) += self.weight[row] / weight);
        }
        self.questions.push(Question {
            rows,
            cluster: clusters[start],
            weight,
            author_means: author_means.into_iter().collect(),
        });
    }

    fn gram(&self) -> Array2<f64> {
        let mut gram = Array2::zeros((self.columns(), self.columns()));
        for (row, weight) in self.weight.iter().enumerate() {
            for (i, x) in self.entries(row) {
                let sums = row_mut(&mut gram, i);
                self.entries(row).for_each(|(j, y)| sums[j] += weight * x * y);
            }
        }
        for question in &self.questions {
            for &(i, x) in &question.author_means {
                question.author_means.iter().for_each(|&(j, y)| gram[[i, j]] -= question.weight * x * y);
            }
        }
        gram
    }
}

fn row_mut(matrix: &mut Array2<f64>, row: usize) -> &mut [f64] {
    matrix.row_mut(row).into_slice().unwrap_or_default()
}

fn add(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

fn subtract(out: &mut [f64], a: &[f64], b: &[f64]) {
    out.iter_mut().zip(a.iter().zip(b)).for_each(|(out, (a, b))| *out = a - b);
}
