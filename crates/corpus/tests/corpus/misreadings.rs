//! Files that could be read wrongly without a word.

use dissensus_corpus::{Columns, Control, Corpus, Error, Import, Values, WorkImport, read_texts};

use crate::{Scratch, assert_names};

const TABLE: &str =
    "question,stance,text\nMilk?,yes,Always.\nMilk?,yes,Gladly.\nMilk?,no,Never.\nMilk?,no,Not I.\n";

fn read_with(import: &Import, table: &str) -> Result<Corpus, Error> {
    import.read(&[Scratch::new().file("t.csv", table)])
}

fn read(table: &str) -> Result<Corpus, Error> {
    read_with(&Import::default(), table)
}

#[test]
fn yes_is_never_guessed() {
    let labelled = |yes: &str, no: &str| {
        read(&TABLE.replace(",yes,", &format!(",{yes},")).replace(",no,", &format!(",{no},"))).unwrap()
    };
    for [yes, no] in
        [["oui", "non"], ["Supports", "Opposes"], ["T", "F"], ["贊成", "反對"], ["1", "0"], ["1.0", "-1"]]
    {
        assert_eq!(labelled(yes, no).affirming_stance(), Some(yes));
    }
    for [yes, no] in [["B", "A"], ["2", "1"], ["left", "right"], ["M", "F"], ["for", "yes"]] {
        assert_eq!(labelled(yes, no).affirming_stance(), None);
        assert_eq!(labelled(yes, no).with_yes(&yes.to_uppercase()).unwrap().affirming_stance(), Some(yes));
    }
    assert_names(labelled("A", "B").with_yes("C"), &["\"C\"", "[\"A\", \"B\"]"]);
}

#[test]
fn a_second_table_with_other_columns_is_refused() {
    for header in ["question,stance,text,author", "stance,question,text", "Question,Stance,Text,Note"] {
        assert_names(
            read(&format!("{TABLE}{header}\nSugar?,yes,Two.,Ada\n")),
            &["line 6", "second table", "line 1"],
        );
    }
    assert_eq!(read(&format!("{TABLE}Question,STANCE,text\nSugar?,yes,Two.\n")).unwrap().passages().len(), 5);
}

#[test]
fn a_broken_cell_is_blank() {
    for cell in ["NA", "#REF!", "#NAME?", "nan"] {
        let blank = read(&TABLE.replace("Never.", "")).unwrap_err().to_string();
        assert_names(read(&TABLE.replace("Never.", cell)), &[blank.split_once("t.csv").unwrap().1]);
        assert_eq!(read(&TABLE.replacen("yes", cell, 1)).unwrap().passages()[0].stance, None);
    }
}

#[test]
fn a_repeated_passage_counts_once() {
    let with_ids = |ids: &str| {
        let rows = TABLE.lines().skip(1).cycle().zip(ids.chars()).map(|(row, id)| format!("{id},{row}\n"));
        format!("id,question,stance,text\n{}", rows.collect::<String>())
    };
    for table in [TABLE.repeat(2), with_ids("abcdabcd"), with_ids("abcdefgh")] {
        let corpus = read(&table).unwrap();
        assert_eq!((corpus.pairs().unwrap(), corpus.repeated()), (read(TABLE).unwrap().pairs().unwrap(), 4));
        assert_eq!(corpus.pairs_to_judge().unwrap().len(), 6);
    }
}

#[test]
fn an_empty_name_leaves_a_stance_or_a_column_out() {
    let import = Import {
        stances: [("3".into(), String::new())].into(),
        columns: Columns { id: Some(String::new()), ..Columns::default() },
        ..Import::default()
    };
    let corpus =
        read_with(&import, "id,question,stance,text,\n7,Milk?,1,A.,\n7,Milk?,3,B.,\n7,Milk?,2,C.,\n")
            .unwrap();
    assert_eq!((corpus.stances(), corpus.passages()[1].id.as_str()), (vec!["1", "2"], "p2"));
}

#[test]
fn an_unknown_author_is_nobody_and_one_work_is_never_paired_with_itself() {
    let table =
        "question,stance,text,author,work\nQ,yes,A,unknown,w\nQ,no,B,Anonymous,w\nQ,no,C,?,v\nQ,no,D,佚名,\n";
    let corpus = read(table).unwrap();
    assert!(corpus.passages().iter().all(|passage| passage.author.is_none()));
    let pairs: Vec<_> = corpus.pairs().unwrap().iter().map(|pair| pair.passages).collect();
    assert_eq!(
        (pairs, corpus.work_numbers()),
        (vec![[0, 2], [0, 3], [1, 2], [1, 3], [2, 3]], vec![0, 0, 2, 3])
    );
}

#[test]
fn any_column_can_be_a_control_and_four_need_no_asking() {
    let rows = (0..8)
        .map(|n| format!("Q,yes,Text {n},{},\"{n},5\",{}\n", ["Whig", "TORY ", "tory", "NA"][n % 4], n % 3));
    let corpus =
        read(&format!("question,stance,text,Party,Score,Room\n{}", rows.collect::<String>())).unwrap();
    assert_eq!(Columns::default().controls(&corpus), [Control::Column("party".into())]);
    assert_eq!(Columns { party: Some(String::new()), ..Columns::default() }.controls(&corpus), []);
    let values = |name: &str| Control::from(name.to_owned()).values(corpus.passages());
    assert_eq!(values("party"), Values::Labels([Some(1), Some(0), Some(0), None].repeat(2)));
    assert_eq!([values("score").gap([0, 3]), values("room").gap([0, 2])], [Some(3.0), Some(1.0)]);
    let mut doubtful = corpus.passages().to_vec();
    doubtful[1].columns.insert("Score".into(), "unknown".into());
    assert_eq!(
        [1, 3].map(|at| Control::Column("score".into()).values(&doubtful).gap([0, at])),
        [None, Some(3.0)]
    );
    assert_names(corpus.with_controls(&["rooom".to_owned().into()]), &["rooom", "Party, Room, Score"]);
}

#[test]
fn front_matter_is_metadata() {
    let scratch = Scratch::new();
    let yaml = "---\r\nTitle: 'Tea: a memo'\r\nauthor: [The Clerk]\r\ndate: 1850-03-02\r\nparty: Whig\r\nsummary: It favours milk.\r\n---\r\nMilk, always.\r\n";
    let folder = scratch.file("texts/Clerk/a.md", yaml).ancestors().nth(2).unwrap().to_owned();
    scratch.file("texts/Clerk/b.md", "---\nA rule: and prose, of several words.\n---\nMore.");
    scratch.file("texts/c.md", "+++\nauthor = 'Poet'\ndate = 1851-01-01\n+++\nNever.");
    let table = scratch.file("t.csv", "question,stance,work,text\nMilk?,yes,a,always\n");
    let corpus = Import::default()
        .read_citing(&[table], WorkImport::default().read_folder(&folder, None).unwrap())
        .unwrap();
    let facts = |at: usize| {
        let work = &corpus.works()[at];
        (work.author.as_deref().unwrap(), work.date.as_deref(), work.lines().count())
    };
    assert_eq!(
        [0, 1, 2].map(facts),
        [("The Clerk", Some("1850-03-02"), 1), ("The Clerk", None, 4), ("Poet", Some("1851-01-01"), 1)]
    );
    assert_eq!(
        (corpus.passages()[0].context.as_str(), corpus.passages()[0].columns["party"].as_str()),
        ("Milk, ", "Whig")
    );
    scratch.file("texts/c.md", "---\ntitle: Tea: a poem\n---\nNever.");
    assert_names(WorkImport::default().read_folder(&folder, None), &["c.md", "front matter"]);
}

#[test]
fn json_is_read_as_records() {
    let (scratch, lines) =
        (Scratch::new(), "{\"text\": \"One.\"}\n{\"text\": \"NA\"}\n{\"text\": \"Two.\", \"tags\": []}\n");
    let list = "[\n  {\"text\": \"One.\"},\n  {\n    \"text\": \"Two.\"\n  }\n]\n";
    for (name, content) in
        [("a.ndjson", lines), ("a.JSON", lines), ("b.json", list), ("c.json", "[\"One.\", \"Two.\"]")]
    {
        assert_eq!(read_texts(&scratch.file(name, content), Default::default()).unwrap(), ["One.", "Two."]);
    }
    assert_names(
        read_texts(&scratch.file("d.json", list.replace("\"Two.\"", "[]")), Default::default()),
        &["line 3"],
    );
}
