//! Sheets as people save them.

use dissensus_corpus::{Corpus, Encoding, Passage};
use dissensus_judge::{Blinding, Error, Panel};

use crate::{Scratch, corpus, rows, truth};

const ANSWER: usize = 4;

/// The header and the rows of a sheet for 3 questions, rightly filled in.
fn filled() -> (Vec<String>, Vec<Vec<String>>) {
    let sheet = Panel::of_pairs(&corpus(3), &Blinding::default()).unwrap().blank_sheet("reader");
    let mut rows: Vec<_> = rows(&sheet).into_iter().skip_while(|row| row[0] != "item").collect();
    let header = rows.remove(0);
    rows.iter_mut().for_each(|row| row[ANSWER] = truth(&row.concat()).into());
    (header, rows)
}

fn saved(header: &[String], rows: &[Vec<String>]) -> String {
    let lines: Vec<String> = rows.iter().map(|row| row.join(";")).collect();
    format!("My sheet;;;\r\n\r\n{}\r\n{}", header.join(";"), lines.join("\r\n;;;;;;\r\n"))
}

/// Each pair's verdict and cause.
fn read(corpus: &Corpus, sheet: &str) -> Result<Vec<String>, Error> {
    let mut panel = Panel::of_pairs(corpus, &Blinding { seed: 7, ..Blinding::default() })?;
    panel.add_sheet("renamed", &Scratch::new().file(sheet), Encoding::default())?;
    Ok(rows(&panel.table())[1..].iter().map(|row| row[3..5].concat()).collect())
}

#[test]
fn a_blank_sheet_is_shuffled_and_names_no_one() {
    let panel = Panel::of_pairs(&corpus(3), &Blinding::default()).unwrap();
    for hidden in ["Ada", "Bo", "Cyd", "Dee", "opus", "id-"] {
        assert!(!panel.blank_sheet("reader").contains(hidden), "{hidden}");
    }
    assert!(!filled().1.is_sorted_by_key(|row| row[1].clone()));
    assert_ne!(panel.blank_sheet("reader"), panel.blank_sheet("another"));
}

#[test]
fn answers_find_their_pairs_however_the_sheet_was_saved() {
    let expected = ["same", "different", "different", "different", "different", "same"].repeat(3);
    let (header, mut rows) = filled();
    assert_eq!(read(&corpus(3), &saved(&header, &rows)).unwrap(), expected);

    rows.sort();
    for (n, row) in rows.iter_mut().enumerate() {
        let spellings = if row[ANSWER] == "same" {
            [" Same.", "相同", "同"]
        } else {
            ["DIFFERENT", "不同。", "異"]
        };
        (row[0], row[ANSWER]) = (row[0].to_uppercase(), spellings[n % 3].into());
    }
    let header: Vec<String> = header.iter().map(|name| name.to_uppercase()).collect();
    assert_eq!(read(&corpus(3), &saved(&header, &rows)).unwrap(), expected);

    let renamed = |passage: &Passage| Passage { id: format!("new {}", passage.id), ..passage.clone() };
    let reordered = Corpus::new(corpus(3).passages().iter().rev().map(renamed).collect()).unwrap();
    assert_eq!(read(&reordered, &saved(&header, &rows)).unwrap(), expected);
}

#[test]
fn a_row_that_is_blank_or_gone_is_a_failure() {
    let (header, mut rows) = filled();
    rows[0][ANSWER].clear();
    rows.pop();
    let verdicts = read(&corpus(3), &saved(&header, &rows)).unwrap();
    assert_eq!(verdicts.iter().filter(|&verdict| verdict == "failedleft blank").count(), 2);
    rows.iter_mut().for_each(|row| row[ANSWER].clear());
    assert!(matches!(read(&corpus(3), &saved(&header, &rows)), Err(Error::EmptySheet { .. })));
}

#[test]
fn a_doubtful_row_is_refused_with_its_line() {
    let (header, rows) = filled();
    for (column, cell, said) in [
        (ANSWER, "yes", "line 6: answer is \"yes\", and should be same, different"),
        (ANSWER, "not the same", "line 6: answer is \"not the same\""),
        (ANSWER, "unclear", "an earlier row"),
        (0, "i0", "line 6: item is \"i0\""),
        (6, "2", "line 6: format_version is \"2\""),
    ] {
        let mut rows = vec![rows[0].clone(); 2];
        rows[1][column] = cell.into();
        let error = read(&corpus(3), &saved(&header, &rows)).unwrap_err();
        assert!(error.to_string().contains(said), "{error}");
    }
}
