use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Where a row came from, for messages.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// A line of a file, from 1.
    Line(PathBuf, usize),
    /// An item of a list given in code, from 0.
    Item(usize),
}

impl Place {
    pub(crate) fn line(file: &Path, line: usize) -> Self {
        Self::Line(file.to_owned(), line)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(file, line) => write!(f, "{}, line {line}", file.display()),
            Self::Item(index) => write!(f, "item {index}"),
        }
    }
}

/// Why a corpus cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("cannot read {}", file.display())]
    Io { file: PathBuf, source: io::Error },
    #[error("{} has {bytes} bytes, and a file may have {limit}; split it or take a sample", file.display())]
    TooLarge { file: PathBuf, bytes: u64, limit: u64 },
    #[error("{label:?} is not an encoding; try utf-8, gbk, big5, shift_jis, windows-1252 or utf-16")]
    UnknownEncoding { label: String },
    #[error(
        "{at}: this is not {encoding} text. Save the table as \"CSV UTF-8\", or name its encoding, \
         as in --encoding gbk or --encoding windows-1252"
    )]
    Undecodable { at: Place, encoding: &'static str },
    #[error("{} has no rows", file.display())]
    Empty { file: PathBuf },
    #[error(
        "{}: no column named {}; found {}. Rename the columns, or map them under [corpus.columns] in a study.toml",
        file.display(), missing.join(", "), found.join(", ")
    )]
    MissingColumns { file: PathBuf, missing: Vec<String>, found: Vec<String> },
    #[error("{at}: two columns are named {column:?}; rename one")]
    RepeatedColumn { at: Place, column: String },
    #[error(
        "{at}: {found} cells under {expected} columns. Give each column a cell, and put double quotes \
         around text that holds {separator:?}"
    )]
    CellCount { at: Place, found: usize, expected: usize, separator: char },
    #[error(
        "{at}: a cell opens with a double quote that does not close at its end. Put the whole cell \
         in quotes and double those inside it"
    )]
    StrayQuote { at: Place },
    #[error("{at}: {problem}; JSON Lines has one flat object on each line")]
    Json { at: Place, problem: String },
    #[error("{at}: {column} is blank; fill it in or delete the row")]
    Blank { at: Place, column: &'static str },
    #[error("{at}: id {id:?} is already used at {first}; give each row its own")]
    DuplicateId { at: Place, id: String, first: Place },
    #[error(
        "{at}: {value:?} is a third stance, after {:?} and {:?}. Use two values, leave the cell blank \
         for neither, or rename values under [corpus.stances] in a study.toml", known[0], known[1]
    )]
    ThirdStance { at: Place, value: String, known: [String; 2] },
    #[error("{at}: no passage has the id {id:?}")]
    UnknownPassage { at: Place, id: String },
    #[error("{at}: no passage answers the question {question:?}")]
    UnknownQuestion { at: Place, question: String },
    #[error("{at}: {value:?} is not a verdict; use same, different or unclear")]
    UnknownVerdict { at: Place, value: String },
    #[error("{at}: {a} and {b} are not two passages on one question; correct the ids")]
    NotAPair { at: Place, a: String, b: String },
    #[error("{at}: judge {judge:?} already gave a verdict on this pair at {first}; delete one")]
    RepeatedVerdict { at: Place, judge: String, first: Place },
    #[error(
        "{at}: the passage occurs {count} times in the work {work:?}; quote it exactly, and enough to be unique"
    )]
    NotInWork { at: Place, work: String, count: usize },
    #[error("{at}: the work {work:?} is not in {}; add it, or correct the name", file.display())]
    UnknownWork { at: Place, work: String, file: PathBuf },
    #[error("the passages form over {limit} pairs; draw a sample with [sample] per_side in a study.toml")]
    TooManyPairs { limit: usize },
}
