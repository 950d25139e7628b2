//! The best one-to-one matching of rows to columns, without ever holding the matrix of scores.
//!
//! Each row keeps its best few columns, and that sparse problem is solved exactly. Its prices then
//! say which unseen scores could improve the matching. Those alone are computed again, the best of
//! them join the problem, and so on until none is left.

mod chance;
mod shortlist;
mod solve;

pub use chance::chance_matching;

use self::shortlist::Shortlist;
use self::solve::{Edge, Solution, solve};

/// Scores are asked for in tiles of this many rows and columns: 16 MB.
const TILE: usize = 2_048;
/// The columns that a row keeps at first, and the most that it adds in one round.
const KEPT: [usize; 2] = [40, 256];
/// Scores near 1 in f32 are no more exact than this.
const ROUNDING: f64 = 2e-7;

/// A matching that no other beats.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    /// The matched rows, columns and scores, by row. There are as many as the shorter side has.
    pub pairs: Vec<(usize, usize, f32)>,
    /// Each row's best column and score, whether or not it is matched to it.
    pub best_of_rows: Vec<(usize, f32)>,
    /// The same for each column.
    pub best_of_columns: Vec<(usize, f32)>,
    /// The certificate: by the prices, no matching has a mean score higher by more than this.
    pub gap: f64,
}

type Scores<'a, E> = dyn FnMut(&[usize], &[usize]) -> Result<Vec<f32>, E> + 'a;

impl Assignment {
    /// Maximises the sum of scores over a matrix of this shape. `scores` is given some rows and
    /// columns, and returns their finite scores row after row.
    ///
    /// ```
    /// use dissensus_stats::Assignment;
    ///
    /// let matrix = [[0.9, 0.8], [0.7, 0.1]];
    /// let found = Assignment::best([2, 2], |rows, columns| {
    ///     Ok::<_, ()>(rows.iter().flat_map(|&r| columns.iter().map(move |&c| matrix[r][c])).collect())
    /// });
    /// assert_eq!(found.unwrap().pairs, [(0, 1, 0.8), (1, 0, 0.7)]);
    /// ```
    pub fn best<E>(
        [rows, columns]: [usize; 2],
        mut scores: impl FnMut(&[usize], &[usize]) -> Result<Vec<f32>, E>,
    ) -> Result<Self, E> {
        if rows <= columns {
            return Search::new([rows, columns], &mut scores).run();
        }
        let mut turned = |columns: &[usize], rows: &[usize]| {
            let tile = scores(rows, columns)?;
            let column = |at| tile.iter().skip(at).step_by(columns.len()).copied();
            Ok((0..columns.len()).flat_map(column).collect())
        };
        let found = Search::new([columns, rows], &mut turned).run()?;
        let mut pairs: Vec<_> =
            found.pairs.iter().map(|&(column, row, score)| (row, column, score)).collect();
        pairs.sort_unstable_by_key(|pair| pair.0);
        Ok(Self {
            pairs,
            best_of_rows: found.best_of_columns,
            best_of_columns: found.best_of_rows,
            gap: found.gap,
        })
    }

    /// The same for a matrix that is at hand, row after row.
    ///
    /// # Panics
    /// If it has fewer values than its shape.
    pub fn of_matrix(shape: [usize; 2], matrix: &[f32]) -> Self {
        let Ok(found) = Self::best(shape, |rows, columns| {
            let row = |&row: &usize| columns.iter().map(move |column| matrix[row * shape[1] + column]);
            Ok::<_, std::convert::Infallible>(rows.iter().flat_map(row).collect())
        });
        found
    }

    /// The mean score of the matched pairs.
    pub fn mean(&self) -> f64 {
        self.pairs.iter().map(|pair| f64::from(pair.2)).sum::<f64>() / self.pairs.len().max(1) as f64
    }
}

/// A problem with no more rows than columns.
struct Search<'a, 'b, E> {
    scores: &'a mut Scores<'b, E>,
    columns: usize,
    /// Each row's known scores, by ascending column.
    edges: Vec<Vec<Edge>>,
    /// For each row, a score that no unknown one exceeds.
    ceilings: Vec<f64>,
}

impl<'a, 'b, E> Search<'a, 'b, E> {
    fn new([rows, columns]: [usize; 2], scores: &'a mut Scores<'b, E>) -> Self {
        Self { scores, columns, edges: vec![Vec::new(); rows], ceilings: Vec::new() }
    }

    fn run(mut self) -> Result<Assignment, E> {
        let (rows, columns): (Vec<_>, Vec<_>) =
            ((0..self.edges.len()).collect(), (0..self.columns).collect());
        let mut best_of_columns = vec![(0, f32::MIN); self.columns];
        let lists = self.scan(&rows, &columns, &vec![0.0; self.columns], KEPT[0], |row, first, scores| {
            for (best, &score) in best_of_columns[first..].iter_mut().zip(scores) {
                if score > best.1 {
                    *best = (row, score);
                }
            }
        })?;
        let best_of_rows = lists.iter().map(|list| (list[0].column as usize, list[0].score)).collect();
        let ceiling = |list: &Vec<Edge>| match list.last() {
            Some(last) if list.len() < self.columns => f64::from(last.score),
            _ => f64::MIN,
        };
        self.ceilings = lists.iter().map(ceiling).collect();
        self.admit(rows.into_iter().zip(lists).collect(), &columns)?;

        let mut kept = KEPT[0];
        loop {
            let solution = solve(&self.edges, self.columns, &self.ceilings);
            if let Some(gap) = self.certify(&solution, kept)? {
                let pair = |(row, edge): (usize, &Edge)| (row, edge.column as usize, edge.score);
                let pairs = solution.matched.iter().enumerate().map(pair).collect();
                return Ok(Assignment { pairs, best_of_rows, best_of_columns, gap });
            }
            kept = (kept + kept / 2).min(KEPT[1]);
        }
    }

    /// The certificate, or `None` if scores were found that the prices do not cover.
    fn certify(
        &mut self,
        Solution { profits, prices, .. }: &Solution,
        kept: usize,
    ) -> Result<Option<f64>, E> {
        let lowest = prices.iter().copied().fold(f64::MAX, f64::min);
        let room = |row: usize| self.ceilings[row] - profits[row];
        let rows: Vec<usize> = (0..profits.len()).filter(|&row| room(row) > lowest).collect();
        let highest = rows.iter().map(|&row| room(row)).fold(f64::MIN, f64::max);
        let mut columns: Vec<usize> = (0..self.columns).filter(|&at| prices[at] < highest).collect();
        let lists = self.scan(&rows, &columns, prices, kept, |_, _, _| {})?;

        let (mut gap, mut uncovered, mut covered) = (0.0, Vec::new(), Vec::new());
        for (row, list) in rows.into_iter().zip(lists) {
            let excess = |edge: &Edge| f64::from(edge.score) - prices[edge.column as usize] - profits[row];
            let is_new =
                |edge: &Edge| self.edges[row].binary_search_by_key(&edge.column, |e| e.column).is_err();
            gap += list.iter().map(excess).fold(0.0, f64::max);
            let improves = list.iter().any(|edge| excess(edge) > ROUNDING && is_new(edge));
            if improves { &mut uncovered } else { &mut covered }.push((row, list));
        }
        if uncovered.is_empty() {
            return Ok(Some(gap / profits.len().max(1) as f64));
        }
        // The prices will move, and these are the scores most likely to matter then.
        covered.into_iter().for_each(|(row, list)| self.add(row, list));
        columns.sort_by(|&a, &b| prices[a].total_cmp(&prices[b]));
        self.admit(uncovered, &columns).map(|()| None)
    }

    /// Each row's `kept` best columns by score less price, best first. `see` is shown each part of a row.
    fn scan(
        &mut self,
        rows: &[usize],
        columns: &[usize],
        prices: &[f64],
        kept: usize,
        mut see: impl FnMut(usize, usize, &[f32]),
    ) -> Result<Vec<Vec<Edge>>, E> {
        let prices: Vec<f32> = columns.iter().map(|&column| prices[column] as f32).collect();
        let mut found = Vec::new();
        for rows in rows.chunks(TILE) {
            let mut lists = vec![Shortlist::new(kept); rows.len()];
            for (columns, prices) in columns.chunks(TILE).zip(prices.chunks(TILE)) {
                let tile = (self.scores)(rows, columns)?;
                for ((list, &row), scores) in lists.iter_mut().zip(rows).zip(tile.chunks(columns.len())) {
                    list.offer(columns, scores, prices);
                    see(row, columns[0], scores);
                }
            }
            found.extend(lists.into_iter().map(Shortlist::finish));
        }
        Ok(found)
    }

    /// Adds the lists, and a column of its own for each row: at first so that a matching exists, and
    /// later so that equal rows, whose lists are equal, do not take a round each.
    fn admit(&mut self, lists: Vec<(usize, Vec<Edge>)>, cheapest_first: &[usize]) -> Result<(), E> {
        let (mut taken, mut left) = (vec![false; self.columns], Vec::new());
        for (row, list) in lists {
            match list.iter().find(|edge| !taken[edge.column as usize]) {
                Some(edge) => taken[edge.column as usize] = true,
                None => left.push(row),
            }
            self.add(row, list);
        }
        let spare: Vec<(usize, usize)> =
            left.into_iter().zip(cheapest_first.iter().copied().filter(|&column| !taken[column])).collect();
        for pairs in spare.chunks(64) {
            let (rows, columns): (Vec<usize>, Vec<usize>) = pairs.iter().copied().unzip();
            let diagonal = (self.scores)(&rows, &columns)?.into_iter().step_by(pairs.len() + 1);
            for (&(row, column), score) in pairs.iter().zip(diagonal) {
                self.add(row, vec![Edge { column: column as u32, score }]);
            }
        }
        Ok(())
    }

    fn add(&mut self, row: usize, list: Vec<Edge>) {
        let edges = &mut self.edges[row];
        edges.extend(list);
        edges.sort_by_key(|edge| edge.column);
        edges.dedup_by_key(|edge| edge.column);
        edges.shrink_to_fit();
    }
}
