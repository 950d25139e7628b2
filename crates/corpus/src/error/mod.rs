mod mismatch;
mod opposition;

use std::io;
use std::path::PathBuf;

pub use mismatch::Mismatch;
pub use opposition::OppositionProblem;

use crate::{Control, Place};

/// Why a corpus cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder cannot be read.
    #[error("cannot read {}", file.display())]
    Io {
        /// Its path.
        file: PathBuf,
        /// What the system or the CSV reader reported.
        source: io::Error,
    },
    /// A file is too large to read whole.
    #[error("{} has {bytes} bytes, and a file may have {limit}; split it or take a sample", file.display())]
    TooLarge {
        /// Its path.
        file: PathBuf,
        /// Its size.
        bytes: u64,
        /// The most bytes that a file may have.
        limit: u64,
    },
    /// A name stands for no encoding that can be read.
    #[error("{label:?} is not an encoding; try utf-8, gbk, big5, shift_jis, windows-1252 or utf-16")]
    UnknownEncoding {
        /// As it was given.
        label: String,
    },
    /// A file holds bytes that its encoding does not allow.
    #[error(
        "{at}: this is not {encoding} text. Save the table as \"CSV UTF-8\", or name its encoding, \
         as in --encoding gbk or --encoding windows-1252"
    )]
    Undecodable {
        /// The first line that cannot be decoded.
        at: Place,
        /// The one that was tried, which a byte order mark may have chosen.
        encoding: &'static str,
    },
    /// A file is blank, or has only a header.
    #[error("{} has no rows", file.display())]
    Empty {
        /// Its path.
        file: PathBuf,
    },
    /// A table lacks columns that it must have.
    #[error(
        "{}: no column named {}; found {}. Rename the columns, or map them under [corpus.columns] in a study.toml",
        file.display(), missing.join(", "), found.join(", ")
    )]
    MissingColumns {
        /// The table.
        file: PathBuf,
        /// Their names, each in quotes.
        missing: Vec<String>,
        /// The first names of its header, each in quotes and cut short if long.
        found: Vec<String>,
    },
    /// A column that is read occurs twice.
    #[error("{at}: two columns are named {column:?}; rename one")]
    RepeatedColumn {
        /// The header, or the object in JSON Lines.
        at: Place,
        /// The name that the two share.
        column: String,
    },
    /// A row is longer or shorter than the header.
    #[error(
        "{at}: {found} cells under {expected} columns. Give each column a cell, and put double quotes \
         around text that holds {separator:?}"
    )]
    CellCount {
        /// The row.
        at: Place,
        /// The cells in the row.
        found: usize,
        /// The columns in the header.
        expected: usize,
        /// What the table was found to put between cells.
        separator: char,
    },
    /// Two tables with different columns are in one file.
    #[error(
        "{at}: a second table starts here, with other columns than those of line {first}. Give both the same \
         columns, or save it as a file of its own"
    )]
    SecondHeader {
        /// The second header.
        at: Place,
        /// The line of the first.
        first: usize,
    },
    /// A quoted cell closes early, or never.
    #[error(
        "{at}: a cell opens with a double quote that does not close at its end. Put the whole cell \
         in quotes and double those inside it"
    )]
    StrayQuote {
        /// The line where its row starts.
        at: Place,
    },
    /// A line of JSON Lines is not a flat object.
    #[error("{at}: {problem}; JSON Lines has one flat object on each line")]
    Json {
        /// The line.
        at: Place,
        /// What is wrong with it.
        problem: String,
    },
    /// A cell that is needed is empty.
    #[error("{at}: {column} is blank; fill it in or delete the row")]
    Blank {
        /// Its row.
        at: Place,
        /// The column's standard name.
        column: &'static str,
    },
    /// Two rows name the same passage, question, work or file.
    #[error("{at}: id {id:?} is already used at {first}; give each row its own")]
    DuplicateId {
        /// The later row.
        at: Place,
        /// The name, as the later row has it.
        id: String,
        /// The earlier row.
        first: Place,
    },
    /// The passages have more than two stances among them.
    #[error(
        "{at}: {value:?} is a third stance, after {:?} and {:?}. Use two values, leave the cell blank \
         for neither, or rename values under [corpus.stances] in a study.toml", known[0], known[1]
    )]
    ThirdStance {
        /// The first row with the third.
        at: Place,
        /// The third commonest stance.
        value: String,
        /// The two commonest.
        known: [String; 2],
    },
    /// A verdict or a translation is for a passage that the corpus lacks.
    #[error("{at}: no passage has the id {id:?}")]
    UnknownPassage {
        /// Its row.
        at: Place,
        /// The id that it names.
        id: String,
    },
    /// A verdict or a translation is for a text that the corpus no longer has.
    #[error(
        "{at}: the passage that was {id:?} has since been changed or removed, or its question has. Judge or \
         restyle again, or delete its rows here"
    )]
    ChangedPassage {
        /// Its row.
        at: Place,
        /// The id that the passage had.
        id: String,
    },
    /// A verdict or a translation is for a text that several passages have, and none of them has its id.
    #[error(
        "{at}: several passages have the question and text that {id:?} had; give the one that is meant that id"
    )]
    AmbiguousPassage {
        /// Its row.
        at: Place,
        /// The id that the passage had.
        id: String,
    },
    /// Verdicts name passages by row number, and the rows are no longer those that were judged.
    #[error(
        "{at}: {a} and {b} are not a pair that was judged, so the passages have been sorted or edited since. \
         Put their rows back as they were, or run `dissensus judge` again, which reuses your sheets"
    )]
    ShiftedRows {
        /// The first row that shows it.
        at: Place,
        /// The first passage's id.
        a: String,
        /// The second passage's id.
        b: String,
    },
    /// An opposition or a reversed wording is for a question that no passage answers.
    #[error("{at}: no passage answers the question {question:?}")]
    UnknownQuestion {
        /// Its entry or row.
        at: Place,
        /// As it is named there.
        question: String,
    },
    /// A cell of verdicts holds none of the known words.
    #[error("{at}: {value:?} is not a verdict; use same, different or unclear")]
    UnknownVerdict {
        /// Its row.
        at: Place,
        /// What it holds.
        value: String,
    },
    /// A verdict names one passage twice, or passages on different questions.
    #[error("{at}: {a} and {b} are not two passages on one question; correct the ids")]
    NotAPair {
        /// Its row.
        at: Place,
        /// The first passage's id.
        a: String,
        /// The second passage's id.
        b: String,
    },
    /// One judge has two verdicts on a pair, in either order of its passages.
    #[error("{at}: judge {judge:?} already gave a verdict on this pair at {first}; delete one")]
    RepeatedVerdict {
        /// The later row.
        at: Place,
        /// The name, as the later row has it.
        judge: String,
        /// The earlier row.
        first: Place,
    },
    /// A cell holds something that its column does not allow.
    #[error("{at}: {column} is {value:?}, and should be {wanted}")]
    Cell {
        /// Its row.
        at: Place,
        /// The column's standard name.
        column: &'static str,
        /// What it holds.
        value: String,
        /// What is allowed, worded to follow "should be".
        wanted: &'static str,
    },
    /// A table of works lacks a column that one of its rows needs.
    #[error("{}: no column named {wanted}; those not read are {unread:?}. Rename one", file.display())]
    NoColumn {
        /// The table.
        file: PathBuf,
        /// The names that would do, in quotes.
        wanted: &'static str,
        /// The columns that were not used, of which one may be misspelt.
        unread: Vec<String>,
    },
    /// Brackets were not given as exactly two characters.
    #[error("{given:?} is not a pair of brackets; give the opening and the closing one, as in \"[]\"")]
    NotBrackets {
        /// As they were given.
        given: String,
    },
    /// A work's own file holds bytes that the encoding for texts does not allow.
    #[error(
        "{at}: this is not {encoding} text. Save the file as UTF-8, or name its encoding under [corpus], \
         as in text_encoding = \"gbk\""
    )]
    UndecodableText {
        /// The first line that cannot be decoded.
        at: Place,
        /// The one that was tried, which a byte order mark may have chosen.
        encoding: &'static str,
    },
    /// A folder of works has no plain text in it or below it.
    #[error("{} holds no .txt or .md file; save each work as plain text", folder.display())]
    NoTextFiles {
        /// Its path.
        folder: PathBuf,
    },
    /// A folder of works has too many entries to go through.
    #[error("{} holds over {limit} files and folders; put the works in a table", folder.display())]
    TooManyFiles {
        /// Its path.
        folder: PathBuf,
        /// The most files and folders, counting all levels.
        limit: usize,
    },
    /// A row of metadata fits no text file of the folder, or several.
    #[error("{at}: {count} text files in {} are called {name:?}; give one's path below that folder", folder.display())]
    UnknownFile {
        /// The row.
        at: Place,
        /// The file, as the row names it.
        name: String,
        /// The folder of works.
        folder: PathBuf,
        /// The files that fit.
        count: usize,
    },
    /// The file that a work's row names fits none of the sources, or several.
    #[error(
        "{at}: the work {work:?} is in {name:?}, and {count} sources have that name; list the file once in \
         sources under [corpus]"
    )]
    UnknownSource {
        /// The row.
        at: Place,
        /// The work's id.
        work: String,
        /// The file, as the row names it.
        name: String,
        /// The sources whose paths end in that name.
        count: usize,
    },
    /// The works are too large together.
    #[error("{at}: the works so far hold over {limit} bytes of text; leave some out")]
    TooMuchText {
        /// The work that goes over the limit.
        at: Place,
        /// The most bytes of text in all.
        limit: usize,
    },
    /// The passages are too large together, each counted with the text before it in its work.
    #[error(
        "{at}: the passages so far, each with its work up to there, hold over {limit} bytes; divide long \
         works into chapters"
    )]
    TooMuchContext {
        /// The passage that goes over the limit.
        at: Place,
        /// The most bytes of text in all.
        limit: usize,
    },
    /// A row has neither a text nor offsets into a work.
    #[error("{at}: the row has no passage; fill in text, or start and end")]
    NoPassage {
        /// The row.
        at: Place,
    },
    /// A passage names a work that no id, title or file name fits.
    #[error(
        "{at}: the work {work:?} is not in {}; add it, or correct the name",
        listing.as_ref().map_or("the works given".into(), |listing| listing.to_string_lossy())
    )]
    UnknownWork {
        /// The passage's row.
        at: Place,
        /// As the row names it.
        work: String,
        /// Where the works were read from, unless they were given in code.
        listing: Option<PathBuf>,
    },
    /// A passage names a title or file name that several works share.
    #[error("{at}: the work {work:?} could be {:?} or {:?}; write one of these", ids[0], ids[1])]
    AmbiguousWork {
        /// The passage's row.
        at: Place,
        /// As the row names it.
        work: String,
        /// The first two works that fit.
        ids: [String; 2],
    },
    /// A work's text does not bear out what a row says of it.
    #[error(
        "{at}: in the work {work:?}{}, {problem}",
        if origin == at { String::new() } else { format!(" ({origin})") }
    )]
    InWork {
        /// The row, of a passage or of the work itself.
        at: Place,
        /// The work's id.
        work: String,
        /// Where its text came from.
        origin: Place,
        /// How they differ.
        problem: Box<Mismatch>,
    },
    /// A passage answers a question that the table of questions lacks.
    #[error("{at}: the question {question:?} is not in {}; add it, or correct the id", file.display())]
    UnlistedQuestion {
        /// The passage's row.
        at: Place,
        /// As the row names it.
        question: String,
        /// The table of questions.
        file: PathBuf,
    },
    /// A file of oppositions is not a JSON list of objects.
    #[error("{} is not a JSON list of oppositions", file.display())]
    NotOppositions {
        /// Its path.
        file: PathBuf,
        /// Where and why parsing failed.
        source: serde_json::Error,
    },
    /// One opposition of a list cannot be used.
    #[error("{at}: {problem}")]
    Opposition {
        /// Its entry.
        at: Place,
        /// What is wrong with it.
        problem: OppositionProblem,
    },
    /// A control needs something that is known of no passage.
    #[error(
        "no passage has a {control} to control for; add the column, or take it out of the controls{}",
        if others.is_empty() { String::new() } else { format!(". The further columns are {}", others.join(", ")) }
    )]
    NothingToControl {
        /// The first such control.
        control: Control,
        /// The columns that it could have meant.
        others: Vec<String>,
    },
    /// The label that is said to mean yes is not in use.
    #[error("{given:?} is said to mean yes, and the stances are {stances:?}")]
    NoSuchStance {
        /// As it was given.
        given: String,
        /// Those in use.
        stances: Vec<String>,
    },
    /// A Markdown file opens with metadata that cannot be parsed.
    #[error("{}: its front matter cannot be read: {problem}. Put quotes around a value that holds a colon", file.display())]
    FrontMatter {
        /// Its path.
        file: PathBuf,
        /// What the parser says.
        problem: String,
    },
    /// The corpus is too large to pair without sampling.
    #[error("the passages form over {limit} pairs; draw a sample with [sample] per_side in a study.toml")]
    TooManyPairs {
        /// The most pairs that may be formed.
        limit: usize,
    },
}
