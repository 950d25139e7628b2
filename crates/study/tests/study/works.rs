//! Studies whose passages point into works, and the optional controls.

use std::fs;

use dissensus_corpus::{Control, Corpus, Import, Passage};
use dissensus_stats::Estimate;
use dissensus_store::{Cache, sha256};
use dissensus_study::{AuthorSummary, DesignSummary, Error, Part, Settings, Study};
use ndarray::{Array1, Array2};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::{data, fixture};

const EDITION: &str = "Milk, yes [sic].\nJam too.\nMilk, gladly.\nNo milk.\nNo jam.\n";
const FILES: [(&str, &str); 9] = [
    ("texts/Clerk/memo.txt", "Milk, yes [sic].\n\nJam too."),
    ("texts/Clerk/uncited.txt", "Nothing."),
    ("texts/Poet/ode.txt", "Milk, gladly."),
    ("texts/Sailor/log.txt", "No milk."),
    ("about.csv", "file,genre\nmemo,letter\nuncited,essay\node,verse\n"),
    ("data/sources/文集.txt", EDITION),
    (
        "ranges.csv",
        "id,author,file,first_line,last_line\nmemo,Clerk,文集.txt,1,2\node,Poet,文集.txt,3,3\nlog,Sailor,文集.txt,4,5\n",
    ),
    (
        "passages.csv",
        "question,stance,work,text\nmilk,yes,memo,\"Milk, yes.\"\nmilk,yes,ode,gladly\nmilk,no,log,No milk\njam,yes,memo,Jam\n",
    ),
    ("questions.csv", "id,question,gloss,split\nmilk,Lait?,Milk?,judge\njam,Confiture?,,judge\n"),
];

fn load(toml: &str, changed: &[(&str, &str)]) -> Result<Study, Error> {
    let folder = tempfile::tempdir().unwrap();
    let study = format!(
        "[corpus]\nfiles = ['passages.csv']\nquestions = 'questions.csv'\ncommentary = ['[]']\n{toml}"
    );
    for (name, content) in FILES.iter().chain(changed).chain(&[("study.toml", study.as_str())]) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let settings = Settings::read(&folder.path().join("study.toml"))?;
    Study::load(settings, Some(&folder.path().join("data")), &Cache::at(folder.path()))
}

fn refusal(toml: &str, changed: &[(&str, &str)]) -> String {
    load(toml, changed).and_then(|study| study.check()).unwrap_err().to_string()
}

#[test]
fn the_summary_counts_works_lines_and_genres_by_author() {
    let check = |more: &str| {
        load(&format!("works = 'texts'\nmetadata = 'about.csv'\n{more}"), &[]).unwrap().check().unwrap()
    };
    let clerk = |works, lines, genres: &[&str]| AuthorSummary {
        author: "Clerk".into(),
        works,
        lines,
        passages: 2,
        genres: genres.iter().map(|genre| (genre.to_string(), 1)).collect(),
    };
    let (all, cited) = (check(""), check("cited_only = true\ncontrols = ['genre']"));
    assert_eq!((all.by_author.len(), &all.by_author[0]), (3, &clerk(2, 3, &["essay", "letter"])));
    assert_eq!(cited.by_author[0], clerk(1, 2, &["letter"]));
    assert_eq!(
        (all.by_question[0].question.as_str(), all.by_question[0].gloss.as_deref()),
        ("Lait?", Some("Milk?"))
    );
    assert!(cited.limits.iter().any(|limit| limit.contains("In 2 of 3 pairs a passage's genre is unknown")));
}

#[test]
fn a_change_to_any_work_in_a_folder_shows_in_the_provenance() {
    let checksum = |changed| load("works = 'texts'", changed).unwrap().inputs()[1].sha256.clone();
    assert_eq!(checksum(&[]), checksum(&[]));
    assert_ne!(checksum(&[]), checksum(&[("texts/Clerk/uncited.txt", "Something.")]));
}

#[test]
fn a_pinned_source_comes_from_the_data_folder_and_must_be_unchanged() {
    let url = "https://example.invalid/文集.txt";
    let toml = format!(
        "works = 'ranges.csv'\nsources = [{{ url = '{url}', sha256 = '{}' }}]",
        sha256(EDITION.as_bytes())
    );
    assert_eq!(load(&toml, &[]).unwrap().corpus().passages()[3].context, "Milk, yes.\n");
    let message = refusal(&toml, &[("data/sources/文集.txt", "Revised.")]);
    assert!(message.contains("文集.txt has SHA-256"), "{message}");
}

#[test]
fn settings_that_cannot_hold_are_refused_by_name() {
    let torn = [("questions.csv", "id,question,split\nmilk,Lait?,judge\njam,Confiture?,choose\n")];
    for (toml, changed, expected) in [
        ("works = 'texts'", &torn[..], "corpus.questions puts the work \"Clerk/memo\" on both sides"),
        ("", &[], "corpus.commentary applies to works"),
        ("works = 'ranges.csv'\nmetadata = 'about.csv'", &[], "corpus.metadata describes a folder"),
        ("works = 'texts'\nsources = ['x.txt']", &[], "corpus.sources are for a table"),
        ("works = 'texts'\ncontrols = ['date']", &[], "no passage has a date"),
    ] {
        let message = refusal(toml, changed);
        assert!(message.contains(expected), "{toml}: {message}");
    }
    let mut settings = Settings::default();
    settings.corpus.controls = vec![Control::Genre];
    let corpus = load("works = 'texts'", &[]).unwrap().corpus().clone();
    assert!(Study::new(corpus, settings).err().unwrap().to_string().contains("no passage has a genre"));
}

/// The effect without the control and with it. Four in five passages lie in the genre or period that
/// goes with their stance. States hold that, and `stance` times the side. One label in ten is unknown.
fn planted(control: &Control, stance: f32) -> [Estimate; 2] {
    const WIDTH: usize = 64;
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let vector = |random: &mut ChaCha8Rng| {
        Array1::<f32>::from_shape_simple_fn(WIDTH, || random.sample(StandardNormal))
    };
    let (circumstance, side) = (vector(&mut random), vector(&mut random));
    let (mut passages, mut states) = (Vec::new(), Array2::zeros((40 * 10, WIDTH)));
    for (n, mut state) in states.rows_mut().into_iter().enumerate() {
        let yes = random.random_bool(0.5);
        let (late, known) = (yes == random.random_bool(0.8), random.random_bool(0.9));
        let sign = |positive| if positive { 1.0 } else { -1.0 };
        state += &vector(&mut random);
        state.scaled_add(if known { 0.5 * sign(late) } else { 0.0 }, &circumstance);
        state.scaled_add(stance * sign(yes), &side);
        let label =
            |of, labels: [&str; 2]| (known && *control == of).then(|| labels[usize::from(late)].to_owned());
        let words: Vec<String> =
            (0..random.random_range(8..14)).map(|_| format!("w{}", random.random_range(0..50))).collect();
        passages.push(Passage {
            author: Some(format!("author {}", n % 5)),
            stance: Some(yes.to_string()),
            genre: label(Control::Genre, ["letter", "essay"]),
            date: label(Control::Date, ["c. 1060", "1085-03-02"]),
            ..Passage::new(n.to_string(), format!("Question {}?", n / 10), words.join(" "))
        });
    }
    let mut unread = Settings::default();
    (unread.corpus.columns.genre, unread.corpus.columns.date) = (Some(String::new()), Some(String::new()));
    [unread, Settings::default()].map(|settings| {
        let study = Study::new(Corpus::new(passages.clone()).unwrap(), settings).unwrap();
        assert_eq!(study.check().unwrap().controls.len() + study.check().unwrap().uncontrolled.len(), 1);
        study.compare_states(&[("planted".into(), states.view())]).unwrap().remove(0)
    })
}

#[test]
fn an_effect_of_genre_or_date_passes_for_stance_only_if_its_column_is_left_unread() {
    for control in &[Control::Genre, Control::Date] {
        let [without, with] = planted(control, 0.0);
        assert!(without.effect > 0.3 && without.p < 0.001, "{control}: {without:?}");
        assert!(with.effect.abs() < 0.1 && with.p > 0.05, "{control}: {with:?}");
        let [_, with] = planted(control, 0.3);
        assert!(with.effect > 0.3 && with.p < 0.001, "a real effect should outlast {control}: {with:?}");
    }
}

fn song(name: &str) -> Settings {
    Settings::read(&fixture("song").join(name)).unwrap()
}

#[test]
fn the_song_studies_differ_in_their_corpus_only_by_the_works_kept() {
    let (mut small, full) = (song("small.toml").corpus, song("full.toml").corpus);
    assert!(std::mem::take(&mut small.cited_only));
    assert_eq!((full.sources.len(), small), (6, full));
}

#[test]
#[ignore = "needs the Song files"]
fn every_song_work_and_passage_resolves_to_its_hash() {
    let data = data().join("song");
    let load = |name| Study::load(song(name), Some(&data), &Cache::at("unused")).unwrap();
    let (full, small) = (load("full.toml"), load("small.toml"));
    let (works, passages) = (full.corpus().works(), full.corpus().passages());
    assert_eq!((works.len(), passages.len(), small.corpus().works().len()), (1_471, 351, 234));

    let hashes = |table: &str, column: usize| -> Vec<String> {
        let rows = csv::Reader::from_path(data.join("annotations").join(table)).unwrap().into_records();
        rows.map(|row| row.unwrap()[column].to_owned()).collect()
    };
    let hash = |text: &String| sha256(text.as_bytes())[..12].to_owned();
    assert_eq!(works.iter().map(|work| hash(&work.text)).collect::<Vec<_>>(), hashes("works.csv", 8));
    assert_eq!(
        passages.iter().map(|passage| hash(&passage.text)).collect::<Vec<_>>(),
        hashes("passages.csv", 6)
    );

    let expected = Import::default().read(&[data.join("passages-resolved.csv")]).unwrap();
    assert_eq!(expected.passages().len(), passages.len());
    for (passage, expected) in passages.iter().zip(expected.passages()) {
        let bare = Passage {
            genre: None,
            date: None,
            context: String::new(),
            restyled: None,
            reversed_question: None,
            ..passage.clone()
        };
        assert_eq!(&bare, expected);
        let work = works.iter().find(|work| Some(&work.id) == passage.work.as_ref()).unwrap();
        assert!(work.text.starts_with(&passage.context) && passage.genre == work.genre);
        assert!(passage.reversed_question.is_some() && passage.date.is_some() == passage.year().is_some());
    }

    let DesignSummary { same, different, works, by_question, by_author, .. } = full.check().unwrap();
    let choose = by_question.iter().filter(|question| question.part == Part::Choose).count();
    assert_eq!((works, same + different, choose, by_question.len() - choose), (234, 746, 21, 39));
    assert_eq!(by_author.iter().map(|author| author.works).sum::<usize>(), 1_471);
    assert_eq!(full.corpus().oppositions().len(), 12);
}
