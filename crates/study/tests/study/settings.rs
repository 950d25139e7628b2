//! Study files and stored results.

use std::error::Error as _;
use std::fs;

use dissensus_corpus::{Corpus, Passage};
use dissensus_store::Cache;
use dissensus_study::{DesignSummary, Error, Part, Results, Settings, Study};

use crate::fixture;

const TABLE: &str = "author,work,question,stance,text\n\
    A,one,Tea?,yes,a\nB,two,Tea?,yes,b\nC,three,Tea?,no,c\nA,one,Milk?,yes,d\nB,four,Jam?,no,e\n";

fn check(toml: &str) -> Result<DesignSummary, Error> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), TABLE).unwrap();
    fs::write(folder.path().join("study.toml"), format!("\u{feff}corpus.files = ['t.csv']\r\n{toml}"))
        .unwrap();
    Study::load(Settings::read(&folder.path().join("study.toml"))?, None, &Cache::at(folder.path()))?.check()
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let cases = [
        ("modle = 'x'", "unknown field `modle`"),
        ("readings = ['plian']", "\"plian\" is not a reading"),
        ("readings = []", "readings is empty"),
        ("comparison.alpha = 5", "alpha is 5"),
        ("comparison.seed = 5", "unknown field `seed`"),
        ("sample.per_side = 0", "nonzero"),
        ("corpus.encoding = 'ansi'", "\"ansi\" is not an encoding"),
        ("corpus.columns.author = 'writer'", "no column named \"writer\""),
        ("corpus.verdicts = { url = 'x' }", "expected a path, or"),
        ("prompts.asked = '{text} {author}'", "has {author}"),
        ("prompts.claim = '{question}'", "lacks {text}"),
        ("prompts.yes = ['no']", "none may be empty or repeated"),
        ("split.choose = ['Coffee?']", "which no passage answers"),
        ("split.choose = ['tea?']", "the work \"one\" on both sides"),
        ("format_version = 99\nnew = 1", "upgrade dissensus"),
    ];
    for (toml, expected) in cases {
        let error = check(toml).unwrap_err();
        let message = format!("{error}: {}", error.source().map(ToString::to_string).unwrap_or_default());
        assert!(message.contains(expected), "{toml}: {message}");
    }
}

#[test]
fn a_study_can_fix_its_split() {
    let design = check("split.choose = ['JAM?']").unwrap();
    assert_eq!(
        design.by_question.iter().map(|row| row.part).collect::<Vec<_>>(),
        [Part::Judge, Part::Judge, Part::Choose]
    );
}

#[test]
fn results_of_format_1_open_whole() {
    /// Later releases may add keys, and must lose none.
    fn holds(new: &serde_json::Value, old: &serde_json::Value) -> bool {
        match old {
            serde_json::Value::Object(old) => old.iter().all(|(key, value)| holds(&new[key], value)),
            serde_json::Value::Array(old) => {
                old.iter().enumerate().all(|(index, value)| holds(&new[index], value))
            }
            _ => new == old,
        }
    }
    for name in ["results-1.json", "results-1-every-stage.json"] {
        let file = fixture("formats").join(name);
        let stored = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        assert!(holds(&serde_json::json!(Results::read(&file).unwrap()), &stored), "{name}");
    }
}

#[test]
fn verdicts_of_format_1_open_whole() {
    let passage =
        |(question, voice)| Passage::new(format!("{voice}-0{question}"), format!("{question}?"), "Text.");
    let passages = (1..=3).flat_map(|question| crate::VOICES.map(|voice| (question, voice))).map(passage);
    let file = fixture("formats/verdicts-1.csv");
    let corpus =
        Corpus::new(passages.collect()).unwrap().with_verdicts_from(&file, Default::default()).unwrap();
    let pairs = corpus.pairs().unwrap();
    assert!(pairs.len() == 18 && pairs.iter().all(|pair| pair.unanimous && !pair.different));
    assert_eq!(corpus.model_made().len(), 2);
}
