//! Tables of questions, and the oppositions that name them.

use dissensus_corpus::{Corpus, Encoding, Error, Import, Opposition, Passage, Sample};

use crate::{Scratch, assert_names};

const QUESTIONS: &str = "id,question,question_en,theme,split\n\
    milk,茶可加乳否？,Milk in tea?,drink,judge\njam,可加果酱否？,,food,Choose\nspare,可加盐否？,,,judge\n";

fn asked(scratch: &Scratch, questions: &str) -> Result<Corpus, Error> {
    let passages = ["MILK", "jam", "茶可加乳否?"].map(|question| Passage::new(question, question, "可。"));
    Corpus::new(passages.into())?
        .with_questions_from(&scratch.file("questions.csv", questions), Encoding::default())
}

#[test]
fn questions_are_named_by_id_or_wording() {
    let scratch = Scratch::new();
    let reversed = scratch.file("reversed.csv", "question,reversed\nmilk,茶须免乳否？\nspare,须免盐否？\n");
    let corpus =
        asked(&scratch, QUESTIONS).unwrap().with_reversed_from(&reversed, Encoding::default()).unwrap();
    assert_eq!(corpus.questions(), [("茶可加乳否？", vec![0, 2]), ("可加果酱否？", vec![1])]);
    assert_eq!(
        [corpus.gloss("茶可加乳否？"), corpus.gloss("jam"), corpus.theme("jam")],
        [Some("Milk in tea?"), None, Some("food")]
    );
    assert_eq!((corpus.fixed_split(), corpus.question_finder()("jam")), (Some(vec![1]), Some(1)));
    let reversals: Vec<_> = corpus.passages().iter().map(|p| p.reversed_question.as_deref()).collect();
    assert_eq!(reversals, [Some("茶须免乳否？"), None, Some("茶须免乳否？")]);

    for (from, to, cause) in [
        ("jam,", "jelly,", "\"jam\" is not in"),
        ("Choose", "train", "line 3: split is \"train\""),
        ("Choose", "", "line 3: split is blank"),
        ("spare", "Milk", "line 4: id \"Milk\" is already used"),
    ] {
        assert_names(asked(&scratch, &QUESTIONS.replace(from, to)), &["questions.csv", cause]);
    }
}

#[test]
fn a_closing_mark_makes_no_other_question_author_or_genre() {
    let table = "question,stance,author,genre,text\nMilk?,yes,Poet,ode,a\nMilk,yes.,Poet.,ode。,b\nMilk？,no,Poet?,ode,c\n";
    let scratch = Scratch::new();
    let corpus = Import::default().read(&[scratch.file("t.csv", table)]).unwrap();
    assert_eq!(corpus.questions(), [("Milk?", vec![0, 1, 2])]);
    let labels: Vec<_> = corpus
        .passages()
        .iter()
        .map(|p| [&p.stance, &p.author, &p.genre].map(|cell| cell.as_deref().unwrap()))
        .collect();
    assert_eq!(labels, [["yes", "Poet", "ode"], ["yes", "Poet", "ode"], ["no", "Poet?", "ode"]]);

    let unnamed = scratch.file("reversed.csv", "question,reversed\nMilk,No milk?\n,No jam?\n");
    assert_names(corpus.with_reversed_from(&unnamed, Encoding::default()), &["line 3", "question is blank"]);
}

#[test]
fn oppositions_keep_their_sides_in_order_and_name_questions_by_wording() {
    const FILE: &str = r#"[{"id": "dairy", "name": "乳", "name_en": "Dairy", "poet": "Never.", "clerk": "Always.",
        "question_ids": ["milk"], "concept": "purity", "pole_answer": "no"}]"#;
    let scratch = Scratch::new();
    let read = |text: &str| asked(&scratch, QUESTIONS)?.with_oppositions_from(&scratch.file("o.json", text));
    let expected = Opposition {
        id: "dairy".into(),
        name: "乳".into(),
        gloss: Some("Dairy".into()),
        positions: vec![("poet".into(), "Never.".into()), ("clerk".into(), "Always.".into())],
        questions: vec!["茶可加乳否？".into()],
        concept: Some("purity".into()),
        pole_is_yes: Some(false),
    };
    assert_eq!(read(FILE).unwrap().sample(Sample::default(), 0).oppositions(), [expected]);
    for (from, to, cause) in [
        ("\"milk\"", "\"cream\"", "entry 1: no passage answers the question \"cream\""),
        ("\"no\"", "\"maybe\"", "\"pole_answer\" should be yes or no"),
        ("\"concept\"", "\"concpet\"", "lacks \"concept\""),
        ("}]", "},]", "not a JSON list"),
    ] {
        assert_names(read(&FILE.replace(from, to)), &["o.json", cause]);
    }
}
