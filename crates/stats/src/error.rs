/// Why a comparison cannot be made.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("the setting {name} is {value}, and must be {allowed}")]
    Setting { name: &'static str, value: f64, allowed: &'static str },
    #[error(
        "no usable pairs: there are {same} that agree and {different} that disagree, and no question has both \
         kinds. A question needs three passages or more, by different authors, with both stances among them"
    )]
    NoUsablePairs { same: usize, different: usize },
    #[error(
        "no usable pairs: the authors and the controls already tell which pairs disagree, so stance cannot be \
         told apart from them. Add passages, and questions on which the same authors line up differently"
    )]
    Confounded,
    #[error("{what} has {found} rows for {expected} pairs")]
    Rows { what: String, found: usize, expected: usize },
    #[error("{what} is not finite for pair {pair}")]
    NotFinite { what: String, pair: usize },
    #[error("a pair refers to row {row} of only {rows}")]
    NoSuchRow { row: usize, rows: usize },
    #[error("row {row} {problem}")]
    BadRow { row: usize, problem: &'static str },
}

/// Refuses a list that lacks one entry for each of the `expected` pairs.
pub(crate) fn check_length(what: &str, found: usize, expected: usize) -> Result<(), Error> {
    if found == expected { Ok(()) } else { Err(Error::Rows { what: what.to_owned(), found, expected }) }
}

/// Refuses a pair that refers past the last of the `rows`.
pub(crate) fn check_members(members: &[[usize; 2]], rows: usize) -> Result<(), Error> {
    members
        .as_flattened()
        .iter()
        .find(|&&row| row >= rows)
        .map_or(Ok(()), |&row| Err(Error::NoSuchRow { row, rows }))
}
