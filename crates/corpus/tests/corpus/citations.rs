//! Works in their three forms, and the tables that point into them.

use std::num::NonZeroUsize;

use dissensus_corpus::{Cleaning, Corpus, Error, Import, Mismatch, Passage, Sample, Work, WorkImport, Works};
use proptest::prelude::*;
use sha2::{Digest, Sha256};

use crate::{Scratch, assert_names};

const LETTER: &str = "Sir,\nTea (hot) wants milk.\nCoffee wants none.";
const ODE: &str = "茶不可加乳。\n加乳则失其□。";

/// Two works in an edition with commentary, and a table of their lines.
fn ranges(scratch: &Scratch, rows: &str) -> Result<Works, Error> {
    let edition = "LETTER\r\n  Sir,\r\n\r\nTea (hot) [note [1]] wants milk.\r\nCoffee wants none.\r\nODE\r\n\
            茶不可〔加〕乳。[注]\r\n加乳则失其□。\r\n";
    let table =
        scratch.file("works.csv", format!("id,author,genre,date,file,first_line,last_line,sha256\n{rows}"));
    import().read_table(&table, &[scratch.file("edition.txt", edition)])
}

fn cite(scratch: &Scratch, passages: &str) -> Result<Corpus, Error> {
    let rows = format!(
        "letter,Clerk,letter,1850,edition.txt,2,5,{}\node,Poet,verse,,edition.txt,7,8.0,\n",
        hash(LETTER)
    );
    let table =
        scratch.file("passages.csv", format!("question,stance,work,text,start,end,emend,sha256\n{passages}"));
    Import::default().read_citing(&[table], ranges(scratch, &rows)?)
}

fn import() -> WorkImport {
    let cleaning =
        Cleaning { commentary: vec!["[]".parse().unwrap()], drop_marks: "〔〕".into(), drop_spaces: false };
    WorkImport { cleaning, ..WorkImport::default() }
}

fn hash(text: &str) -> String {
    Sha256::digest(text)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn offsets_and_quotations_give_text_context_and_what_the_work_knows() {
    let rows = format!(
        "Milk?,yes,Letter,\"(hot) [note [1]]  wants\nmilk. Coffee\",,,,\nMilk?,no,ode,NA,7,14,12-13=香,{}\n\
         Milk?,no,letter,wants,34,39,,\nMilk?,no,ode,,0,1,,\n",
        hash("加乳则失其香。")
    );
    let corpus = cite(&Scratch::new(), &rows).unwrap();
    assert_eq!(corpus.works().iter().map(|work| work.text.as_str()).collect::<Vec<_>>(), [LETTER, ODE]);
    let found: Vec<_> = corpus.passages().iter().map(|p| (p.context.as_str(), p.text.as_str())).collect();
    let expected = [
        ("Sir,\nTea ", "(hot) wants milk.\nCoffee"),
        ("茶不可加乳。\n", "加乳则失其香。"),
        (&LETTER[..34], "wants"),
        ("", "茶"),
    ];
    assert_eq!((found, corpus.unchecked_offsets()), (expected.to_vec(), 1));
    let Passage { author, work, genre, date, .. } = &corpus.passages()[0];
    assert_eq!(
        [author, work, genre, date].map(|cell| cell.as_deref().unwrap()),
        ["Clerk", "letter", "letter", "1850"]
    );
}

#[test]
fn a_passage_that_does_not_fit_names_its_row_work_and_file() {
    let scratch = Scratch::new();
    for (cells, cause) in [
        ("Tea (hot) needs milk,,,,", "departs from the work at \"needs milk\""),
        ("wants,,,,", "occurs 2 times"),
        ("[note [1]],,,,", "all commentary"),
        (",40,99,,", "40 to 99 are not a range within its 45"),
        (",9,5,,", "9 to 5 are not a range"),
        ("milk,0,4,,", "point to \"Sir,\""),
        (",0,4,,0123456789ab", "not 0123456789ab"),
        (",0,4,3-5=x,", "repair of 3-5"),
        (",0,4,0-2=x 1-3=y,", "repair of 1-3"),
    ] {
        let result = cite(&scratch, &format!("Milk?,yes,letter,{cells}\n"));
        assert_names(result, &["passages.csv, line 2", "\"letter\"", "edition.txt", cause]);
    }
    for (cells, cause) in [
        ("memo,Tea,,,,", "\"memo\" is not in"),
        (",,0,4,,", "work is blank"),
        ("letter,,,,,", "has no passage"),
        ("letter,,0,,,", "end is blank"),
        ("letter,,0,1.000,,", "end is \"1.000\""),
        ("letter,,0,4,x,", "emend is \"x\""),
        ("letter,,0,4,,1.23E+11", "sha256 is \"1.23E+11\""),
    ] {
        assert_names(cite(&scratch, &format!("Milk?,yes,{cells}\n")), &["passages.csv, line 2", cause]);
    }
}

#[test]
fn a_work_that_does_not_fit_its_source_names_its_row_and_file() {
    let scratch = Scratch::new();
    for (cells, cause) in [
        (format!("edition.txt,2,4,{}", hash(LETTER)), "The source has changed"),
        ("edition.txt,0,4,".into(), "lines 0 to 4"),
        ("edition.txt,7,9,".into(), "lines 1 to 8"),
        ("edition.txt,3,3,".into(), "there is no text"),
        ("new-edition.txt,1,2,".into(), "0 sources have that name"),
    ] {
        assert_names(
            ranges(&scratch, &format!("letter,,,,{cells}\n")),
            &["works.csv, line 2", "\"letter\"", "edition.txt", cause],
        );
    }
    assert_names(
        ranges(&scratch, "a,,,,edition.txt,,,\nA,,,,edition.txt,,,\n"),
        &["line 3: id \"A\" is already used"],
    );
    assert_names(
        import().read_table(&scratch.file("w.csv", "id,body\na,b\n"), &[]),
        &["\"text\" or \"file\"", "body"],
    );
    let misspelt = scratch.file("w.csv", "id,file,from,to\na,e.txt,1,1\nb,e.txt,2,2\n");
    assert_names(
        import().read_table(&misspelt, &[scratch.file("e.txt", LETTER)]),
        &["\"first_line\"", "from"],
    );
}

#[test]
fn a_folder_gives_authors_and_titles_and_a_table_adds_the_rest() {
    let scratch = Scratch::new();
    scratch.file("texts/Clerk/On tea.txt", format!("\u{feff}{}\r\n\r\n", LETTER.replace('\n', "\r\n")));
    scratch.file("texts/Poet/early/On tea.TXT", ODE);
    scratch.file("texts/stray.md", "Unsigned.");
    scratch.file("texts/Poet/draft.docx", "x");
    scratch.file("texts/Poet/._On tea.txt", [0xff]);
    let folder = scratch.0.path().join("texts");
    let read = |metadata: &str, passages: &str| {
        let metadata = scratch.file("texts/about.csv", format!("file,genre,date,autor\n{metadata}"));
        let passages = scratch.file("passages.csv", format!("question,stance,author,work,text\n{passages}"));
        Import::default()
            .read_citing(&[passages], WorkImport::default().read_folder(&folder, Some(&metadata))?)
    };
    let (described, cited) =
        ("clerk\\on tea.txt,letter,1850,\nstray,note,,\n", "Milk?,no,poet,On tea,不可\n");
    let corpus = read(described, &format!("{cited}Milk?,yes,,Clerk/On tea.txt,Coffee\n")).unwrap();
    let [title, author, genre, date] =
        ["On tea", "Clerk", "letter", "1850"].map(|cell| Some(cell.to_owned()));
    assert_eq!(
        corpus.works()[0],
        Work {
            id: "Clerk/On tea".into(),
            title,
            author,
            genre,
            date,
            text: LETTER.into(),
            columns: corpus.works()[0].columns.clone()
        }
    );
    let authors: Vec<_> =
        corpus.works().iter().map(|work| (work.author.as_deref(), work.lines().count())).collect();
    assert_eq!(authors, [(Some("Clerk"), 3), (Some("Poet"), 2), (None, 1)]);
    assert_eq!(corpus.passages()[0].work.as_deref(), Some("Poet/early/On tea"));
    assert_eq!(corpus.passages()[0].author.as_deref(), Some("Poet"));
    assert_eq!([corpus.unread_files(), corpus.unused_columns()], [["Poet/draft.docx"], ["autor"]]);
    let sample = corpus.sample(Sample { per_side: NonZeroUsize::new(1), ..Sample::default() }, 0);
    assert_eq!((sample.works().len(), corpus.with_cited_works_only().works().len()), (3, 2));

    assert_names(
        read(described, "Milk?,no,,On tea,不可\n"),
        &["could be \"Clerk/On tea\" or \"Poet/early/On tea\""],
    );
    assert_names(read("On tea,,,\n", cited), &["about.csv, line 2: 2 text files"]);
    assert_names(read("lost.txt,,,\n", cited), &["about.csv, line 2: 0 text files"]);
    scratch.file("texts/Poet/old.txt", encoding_rs::GBK.encode(ODE).0);
    assert_names(read(described, cited), &["old.txt, line 1", "text_encoding"]);
}

#[test]
fn a_title_that_every_author_uses_is_found_without_a_search() {
    // Trying every work for each passage would take minutes.
    let cited = |n: usize| {
        let (id, title, author) = (n.to_string(), Some("Essay".to_owned()), Some(format!("Pupil {n}")));
        let passage =
            Passage { work: title.clone(), author: author.clone(), ..Passage::new(&id, "Milk?", "No.") };
        (passage, Work { id, title, author, text: "No.".into(), ..Work::default() })
    };
    let (passages, works) = (0..20_000).map(cited).unzip();
    let corpus = Corpus::new(passages).unwrap().with_works(works).unwrap();
    assert!(corpus.passages().iter().all(|passage| passage.work.as_ref() == Some(&passage.id)));
}

#[test]
fn commentary_goes_innermost_first_and_only_where_it_closes() {
    let commentary = ["（）", "〈〉"].map(|pair| pair.parse().unwrap()).into();
    let cleaning = Cleaning { commentary, drop_marks: "〔〕".into(), drop_spaces: true };
    let edition = "　甲（注〈又（三）〉）乙 〔丙〕\n（全是注）\n丁（未完〈注〉\n戊）己（注〈）庚〉";
    assert_eq!(cleaning.apply(edition), "甲乙丙\n丁（未完\n戊）己庚〉");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_respaced_quotation_is_found_where_it_was_cut_or_is_ambiguous(
        [before, after] in prop::array::uniform2("[ab茶 \n]{0,12}"),
        inside in "[ab茶]([ab茶 \n]{0,6}[ab茶])?",
        space in "[ \n\t\u{3000}]{0,2}",
    ) {
        let visible = |text: &str| text.chars().filter(|c| !c.is_whitespace()).collect::<Vec<_>>();
        let text = format!("{before}{inside}{after}");
        let occurrences = visible(&text).windows(visible(&inside).len()).filter(|run| *run == visible(&inside)).count();
        let quotation: String = visible(&inside).iter().map(|c| format!("{c}{space}")).collect();
        let passage = Passage { work: Some("w".into()), ..Passage::new("a", "Q", quotation) };
        match Corpus::new(vec![passage]).unwrap().with_works(vec![Work { id: "w".into(), text, ..Work::default() }]) {
            Ok(corpus) => {
                let found = &corpus.passages()[0];
                prop_assert_eq!((occurrences, &found.context, &found.text), (1, &before, &inside));
            }
            Err(error) => {
                let ambiguous = matches!(&error, Error::InWork { problem, .. } if matches!(**problem, Mismatch::Ambiguous { .. }));
                prop_assert!(ambiguous && occurrences > 1, "{error}");
            }
        }
    }

    #[test]
    fn offsets_and_repairs_match_a_splice_or_are_refused([start, from, to, end] in prop::array::uniform4(0..16_usize), sorted: bool) {
        let mut numbers = [start, from, to, end];
        if sorted {
            numbers.sort_unstable();
        }
        let ([start, from, to, end], work) = (numbers, ODE.chars().collect::<Vec<_>>());
        let result = cite(&Scratch::new(), &format!("Q,yes,ode,,{start},{end},{from}-{to}=香,\n"));
        let expected = (numbers.is_sorted() && start < end && end <= work.len())
            .then(|| [&work[start..from], &['香'], &work[to..end]].concat().into_iter().collect::<String>());
        prop_assert_eq!(result.ok().map(|corpus| corpus.passages()[0].text.clone()), expected);
    }

    #[test]
    fn cleaning_matches_deleting_innermost_brackets_and_by_default_deletes_nothing(line in "[a茶()]([a茶() ]{0,20}[a茶()])?") {
        prop_assert_eq!(&Cleaning::default().apply(&line), &line);
        let mut expected = line.replace(' ', "");
        while let Some((open, close)) = expected.match_indices(')').find_map(|(close, _)| Some((expected[..close].rfind('(')?, close))) {
            expected.replace_range(open..=close, "");
        }
        let cleaning = Cleaning { commentary: vec!["()".parse().unwrap()], drop_spaces: true, ..Cleaning::default() };
        prop_assert_eq!(cleaning.apply(&line), expected);
    }
}
