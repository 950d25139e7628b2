//! Tables of verdicts that have no hashes, beside passages that have no ids.

use dissensus_corpus::{Corpus, Error, Import};

use crate::{Scratch, assert_names};

const ROWS: [&str; 4] = ["Milk?,Ada,Always.", "Milk?,Ada,Gladly.", "Milk?,Bo,Never.", "Tea?,Bo,Yes."];
const VERDICTS: &str = "a,b,judge,verdict,format_version\np1,p3,mei,different,1\np2,p3,mei,different,1\n";

fn judged(order: &[usize], verdicts: &str) -> Result<Corpus, Error> {
    let (scratch, rows) = (Scratch::new(), order.iter().map(|&at| ROWS[at]).collect::<Vec<_>>());
    let table = scratch.file("t.csv", format!("question,author,text\n{}", rows.join("\n")));
    let corpus = Import { judged: true, ..Import::default() }.read(&[table])?;
    corpus.with_verdicts_from(&scratch.file("v.csv", verdicts), Default::default())
}

#[test]
fn they_open_and_are_said_to_hang_on_the_order() {
    let corpus = judged(&[0, 1, 2, 3], VERDICTS).unwrap();
    assert_eq!((corpus.pairs().unwrap().len(), corpus.untied()), (2, &["verdicts"][..]));
    // The copy of a row keeps its number, so the rows after it keep theirs.
    let corpus = judged(&[0, 0, 2, 3], VERDICTS).unwrap();
    assert_eq!((corpus.pairs().unwrap().len(), corpus.passages()[1].id.as_str()), (1, "p3"));
}

#[test]
fn a_pair_that_cannot_have_been_judged_shows_that_the_rows_have_moved() {
    for order in [[2, 0, 1, 3], [3, 0, 1, 2]] {
        assert_names(judged(&order, VERDICTS), &["v.csv", "sorted or edited"]);
    }
}
