use std::io;
use std::path::PathBuf;

use crate::{Control, Place};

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
    #[error("{at}: {column} is {value:?}, and should be {wanted}")]
    Cell { at: Place, column: &'static str, value: String, wanted: &'static str },
    #[error("{}: no column named {wanted}; those not read are {unread:?}. Rename one", file.display())]
    NoColumn { file: PathBuf, wanted: &'static str, unread: Vec<String> },
    #[error("{given:?} is not a pair of brackets; give the opening and the closing one, as in \"[]\"")]
    NotBrackets { given: String },
    #[error(
        "{at}: this is not {encoding} text. Save the file as UTF-8, or name its encoding under [corpus], \
         as in text_encoding = \"gbk\""
    )]
    UndecodableText { at: Place, encoding: &'static str },
    #[error("{} holds no .txt or .md file; save each work as plain text", folder.display())]
    NoTextFiles { folder: PathBuf },
    #[error("{} holds over {limit} files and folders; put the works in a table", folder.display())]
    TooManyFiles { folder: PathBuf, limit: usize },
    #[error("{at}: {count} text files in {} are called {name:?}; give one's path below that folder", folder.display())]
    UnknownFile { at: Place, name: String, folder: PathBuf, count: usize },
    #[error(
        "{at}: the work {work:?} is in {name:?}, and {count} sources have that name; list the file once in \
         sources under [corpus]"
    )]
    UnknownSource { at: Place, work: String, name: String, count: usize },
    #[error("{at}: the works so far hold over {limit} bytes of text; leave some out")]
    TooMuchText { at: Place, limit: usize },
    #[error(
        "{at}: the passages so far, each with its work up to there, hold over {limit} bytes; divide long \
         works into chapters"
    )]
    TooMuchContext { at: Place, limit: usize },
    #[error("{at}: the row has no passage; fill in text, or start and end")]
    NoPassage { at: Place },
    #[error(
        "{at}: the work {work:?} is not in {}; add it, or correct the name",
        listing.as_ref().map_or("the works given".into(), |listing| listing.to_string_lossy())
    )]
    UnknownWork { at: Place, work: String, listing: Option<PathBuf> },
    #[error("{at}: the work {work:?} could be {:?} or {:?}; write one of these", ids[0], ids[1])]
    AmbiguousWork { at: Place, work: String, ids: [String; 2] },
    #[error(
        "{at}: in the work {work:?}{}, {problem}",
        if origin == at { String::new() } else { format!(" ({origin})") }
    )]
    InWork { at: Place, work: String, origin: Place, problem: Box<Mismatch> },
    #[error("{at}: the question {question:?} is not in {}; add it, or correct the id", file.display())]
    UnlistedQuestion { at: Place, question: String, file: PathBuf },
    #[error("{} is not a JSON list of oppositions", file.display())]
    NotOppositions { file: PathBuf, source: serde_json::Error },
    #[error("{at}: {problem}")]
    Opposition { at: Place, problem: OppositionProblem },
    #[error(
        "{at}: cannot tell the year of the date {date:?}{}. Write it as in 1069, c. 1069, 1069-02-03 or \
         44 BC, or leave it blank",
        work.as_ref().map(|work| format!(" of the work {work:?}")).unwrap_or_default()
    )]
    UnreadableDate { at: Place, date: String, work: Option<String> },
    #[error("no passage has a {control} to control for; add the column, or take it out of controls")]
    NothingToControl { control: Control },
    #[error("the passages form over {limit} pairs; draw a sample with [sample] per_side in a study.toml")]
    TooManyPairs { limit: usize },
}

/// How a work differs from what a row says of it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Mismatch {
    #[error("there is no text, or only commentary; fill it in or leave the work out")]
    NoText,
    #[error("lines {first} to {last} are not a range within the file's lines 1 to {lines}")]
    Lines { first: usize, last: usize, lines: usize },
    #[error(
        "the text has the hash {found}, not {expected}. The source has changed, or the numbers that point \
         into it, or what the study leaves out of it"
    )]
    Changed { expected: String, found: String },
    #[error("characters {start} to {end} are not a range within its {length} characters, counted from 0")]
    Offsets { start: usize, end: usize, length: usize },
    #[error("the offsets point to {found:?}, and not to the row's text; correct or delete them")]
    OtherText { found: String },
    #[error("the repair of {from}-{to} overlaps another, or leaves the passage at {start}-{end}")]
    Repair { from: usize, to: usize, start: usize, end: usize },
    #[error("the quotation is not found: it departs from the work at {from:?}. Copy it from the work")]
    Absent { from: String },
    #[error("the quotation is all commentary, which the study leaves out")]
    OnlyCommentary,
    #[error("the quotation occurs {count} times; quote more, or add start and end")]
    Ambiguous { count: usize },
}

impl Mismatch {
    pub(crate) fn of(self, at: &Place, work: &str, origin: &Place) -> Error {
        Error::InWork {
            at: at.clone(),
            work: work.to_owned(),
            origin: origin.clone(),
            problem: Box::new(self),
        }
    }
}

/// What is wrong with an opposition.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum OppositionProblem {
    #[error("the opposition lacks {key:?}")]
    Lacks { key: &'static str },
    #[error("{key:?} should be {wanted}")]
    Value { key: String, wanted: &'static str },
    #[error("the id {id:?} is already used; give each opposition its own")]
    RepeatedId { id: String },
}
