//! Feature values, most of which are zero.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A sparse matrix, row by row. Each row's columns ascend.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SparseRows {
    ends: Vec<usize>,
    entries: Vec<(u32, f32)>,
}

/// The same values column by column, for asking about one feature at a time.
#[derive(Debug, Clone, PartialEq)]
pub struct SparseColumns {
    rows: usize,
    columns: SparseRows,
}

impl SparseRows {
    /// Adds a row of columns and values, leaving out zeros. No column may come twice.
    pub fn push(&mut self, row: impl IntoIterator<Item = (u32, f32)>) {
        let start = self.entries.len();
        self.entries.extend(row.into_iter().filter(|(_, value)| *value != 0.0));
        self.entries[start..].sort_unstable_by_key(|(column, _)| *column);
        self.ends.push(self.entries.len());
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.ends.len()
    }

    /// One row's entries; none for a row past the last.
    pub fn row(&self, row: usize) -> &[(u32, f32)] {
        let start = row.checked_sub(1).and_then(|before| self.ends.get(before)).map_or(0, |&end| end);
        self.ends.get(row).map_or(&[], |&end| &self.entries[start..end])
    }

    /// Every row's entries, end to end.
    pub fn entries(&self) -> &[(u32, f32)] {
        &self.entries
    }

    /// One value.
    pub fn get(&self, row: usize, column: u32) -> f32 {
        let row = self.row(row);
        row.binary_search_by_key(&column, |entry| entry.0).map_or(0.0, |at| row[at].1)
    }

    /// The mean of some rows.
    pub fn mean(&self, rows: impl IntoIterator<Item = usize>) -> Vec<(u32, f32)> {
        let (mut sums, mut count) = (BTreeMap::new(), 0.0);
        for row in rows {
            self.row(row)
                .iter()
                .for_each(|&(column, value)| *sums.entry(column).or_insert(0.0) += f64::from(value));
            count += 1.0;
        }
        sums.into_iter().map(|(column, sum)| (column, (sum / count) as f32)).collect()
    }

    /// One less the cosine of two rows; 1 if either is empty.
    pub fn cosine_distance(&self, [a, b]: [usize; 2]) -> f64 {
        let dot = |a, b| {
            self.row(a)
                .iter()
                .map(|&(column, value)| f64::from(value) * f64::from(self.get(b, column)))
                .sum::<f64>()
        };
        let lengths = (dot(a, a) * dot(b, b)).sqrt();
        if lengths > 0.0 { 1.0 - dot(a, b) / lengths } else { 1.0 }
    }

    /// Turns the matrix, in time linear in its entries and its width.
    pub fn to_columns(&self) -> SparseColumns {
        let width = self.entries.iter().map(|(column, _)| *column as usize + 1).max().unwrap_or(0);
        let mut next = vec![0; width];
        self.entries.iter().for_each(|(column, _)| next[*column as usize] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut entries = vec![(0, 0.0); self.entries.len()];
        for row in 0..self.rows() {
            for &(column, value) in self.row(row) {
                entries[next[column as usize]] = (row as u32, value);
                next[column as usize] += 1;
            }
        }
        SparseColumns { rows: self.rows(), columns: Self { ends: next, entries } }
    }
}

impl<Row: IntoIterator<Item = (u32, f32)>> FromIterator<Row> for SparseRows {
    fn from_iter<Rows: IntoIterator<Item = Row>>(rows: Rows) -> Self {
        let mut matrix = Self::default();
        rows.into_iter().for_each(|row| matrix.push(row));
        matrix
    }
}

impl SparseColumns {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// One more than the last column that has a value.
    pub fn width(&self) -> usize {
        self.columns.rows()
    }

    /// One column's rows and values.
    pub fn column(&self, column: u32) -> &[(u32, f32)] {
        self.columns.row(column as usize)
    }

    /// Some columns in full, `[rows, columns]`.
    pub fn dense(&self, columns: &[u32]) -> ndarray::Array2<f64> {
        let mut dense = ndarray::Array2::zeros((self.rows, columns.len()));
        for (at, &column) in columns.iter().enumerate() {
            self.column(column).iter().for_each(|&(row, value)| dense[[row as usize, at]] = value.into());
        }
        dense
    }
}
