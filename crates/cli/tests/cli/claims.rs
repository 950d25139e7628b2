//! Controls, and words that claim no more than was measured.

use dissensus::corpus::{TableWriter, read_texts};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::{DEMO, Scratch, from_environment, json_of};

const STUDY: &str = "--model chat/qwen3 --readings plain --out out";

/// The bundled table with one more column, whose cell comes from the row's number and whether it says yes.
fn with_column(name: &str, cell: impl Fn(usize, bool) -> String) -> String {
    let (header, rows) = DEMO.split_once('\n').unwrap();
    let rows = rows.lines().enumerate().map(|(n, row)| format!("{row},{}\n", cell(n, row.contains(",yes,"))));
    format!("{header},{name}\n{}", rows.collect::<String>())
}

fn follows(n: usize, yes: bool) -> String {
    if yes != n.is_multiple_of(7) { "Post" } else { "Herald" }.into()
}

fn printed(scratch: &Scratch, arguments: &str) -> String {
    let output = scratch.command(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_column_that_follows_the_stance_is_named_until_it_is_controlled() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        with_column("News outlet,Shelf", |n, yes| format!("{},{}", follows(n, yes), n / 4 % 3)),
    );
    let design = scratch.json("corpus check t.csv");
    assert_eq!((&design["uncontrolled"], &design["yes"]), (&json!(["News outlet"]), &json!("yes")));
    assert!(printed(&scratch, &format!("study t.csv {STUDY}")).contains("“News outlet” follows the stance"));

    let results =
        json_of(scratch.command(&format!("study t.csv {STUDY} --json")).args(["--control", "News outlet"]));
    assert_eq!(
        (&results["design"]["controls"], &results["design"]["uncontrolled"]),
        (&json!(["News outlet"]), &json!([]))
    );
    for file in ["report.html", "pairs.csv", "passages-read.csv", "figures/balance.svg"] {
        assert!(scratch.read(&format!("out/{file}")).contains("News outlet"), "{file}");
    }
    scratch.assert_refuses("corpus check t.csv --control outlet", "News outlet, Shelf");
}

#[test]
fn four_columns_need_no_asking_and_one_that_is_the_stance_is_said_to_be() {
    let scratch = Scratch::new();
    for name in ["genre", "date", "party", "group"] {
        scratch.write("t.csv", with_column(&name.to_uppercase(), follows));
        assert_eq!(scratch.json("corpus check t.csv")["controls"], json!([name]));
        scratch.write("t.csv", with_column(name, |_, yes| format!("{}", 1900 + usize::from(yes))));
        assert!(
            printed(&scratch, "corpus check t.csv")
                .contains(&format!("“{name}” cannot be told from the stance"))
        );
        scratch.assert_refuses(
            &format!("study t.csv {STUDY}"),
            &format!("{name:?} cannot be told from the stance"),
        );
    }
}

#[test]
fn the_verdict_names_the_blocks_the_controls_and_what_could_be_missed() {
    let scratch = Scratch::new();
    let headline = |flags: &str| {
        printed(&scratch, &format!("study t.csv {STUDY} {flags}")).lines().next().unwrap().to_owned()
    };
    let missed = format!("{:.2}", scratch.json("corpus check t.csv")["detectable_effect"].as_f64().unwrap());
    let said = headline("--layers 1");
    assert!(
        said.contains("only blocks 0 and 1")
            && said.contains(&missed)
            && said.contains("the authors, length"),
        "{said}"
    );
    assert!(printed(&scratch, &format!("study t.csv {STUDY} --dry-run")).contains(&missed));

    scratch.write("s.toml", "corpus.files = ['t.csv']\ncomparison.smallest_effect = 5");
    let said = printed(&scratch, &format!("study s.toml {STUDY} --layers 1"));
    assert!(said.starts_with("Not in blocks 0 and 1") && said.contains("how they wrote"), "{said}");

    for table in [DEMO.replacen(",The clerk,", ",unknown,", 1), DEMO.replacen("author", "writer", 1)] {
        scratch.write("t.csv", table);
        let said = headline("");
        assert!(!said.contains("how they wrote") && said.contains("Style is not controlled"), "{said}");
    }
}

#[test]
fn a_pairing_has_an_estimate_only_with_the_questions_that_it_rests_on() {
    let scratch = Scratch::new();
    scratch.write(
        "s.toml",
        "corpus.files = ['t.csv']\npairings = [{ name = 'Two', authors = ['The clerk', 'The poet'] }]",
    );
    let pairing = |scratch: &Scratch| scratch.json(&format!("study s.toml {STUDY}"))["pairings"][0].take();
    let whole = pairing(&scratch);
    assert!(
        (12..=16).contains(&whole["rests_on"].as_u64().unwrap()) && whole["readings"][0]["peak"].is_object(),
        "{whole}"
    );
    let rename = |(n, row): (usize, &str)| {
        format!("{}\n", if n > 16 { row.replace("The poet", "Another") } else { row.into() })
    };
    scratch.write("t.csv", DEMO.lines().enumerate().map(rename).collect::<String>());
    let few = pairing(&scratch);
    assert!(few["rests_on"].is_null() && few["readings"][0]["peak"].is_null(), "{few}");
}

#[test]
fn input_embeddings_are_a_control_in_the_gate_and_no_finding() {
    let scratch = Scratch::new();
    let texts = read_texts(&scratch.path("t.csv"), Default::default()).unwrap();
    scratch.write(
        "p.jsonl",
        texts.iter().map(|text| format!("{}\n", json!({"text": text}))).collect::<String>(),
    );
    scratch.json(
        "capture --model chat/qwen3 --prompts p.jsonl --site hook_embed --pool mean --out s.safetensors",
    );
    let found = scratch.json("gate t.csv --states s.safetensors");
    assert!(
        found["gate"][0]["p"] == 1.0 && found["note"].as_str().unwrap().contains("wording alone"),
        "{found}"
    );
}

/// Crowd comments and encyclopedia sentences are dealt at random to questions, and labelled mostly by their genre.
#[test]
#[ignore = "needs ArgKP, WikiText and SmolLM2-135M-Instruct"]
#[allow(clippy::print_stdout, reason = "the figures go into the docs")]
fn slow_simulation_of_a_genre_on_a_real_model_never_passes() {
    let (scratch, data) = (Scratch::new(), from_environment("DISSENSUS_DATA"));
    let arguments = csv::Reader::from_path(data.join("argkp/arguments_train.csv")).unwrap().into_records();
    let arguments: Vec<[String; 2]> =
        arguments.map(|row| row.unwrap()).map(|row| [row[1].into(), row[2].into()]).collect();
    let articles = read_texts(&data.join("text/wikitext-2.jsonl"), Default::default()).unwrap();
    let sentences = articles.iter().flat_map(|text| text.split_inclusive(". ")).map(str::trim);
    let sentences = sentences.filter(|text| (60..200).contains(&text.len()) && !text.contains('\n'));
    let mut genres: [Vec<&str>; 2] =
        [arguments.iter().map(|[text, _]| text.as_str()).collect(), sentences.collect()];
    let mut topics: Vec<&String> = arguments.iter().map(|[_, topic]| topic).collect();
    topics.dedup();
    for seed in 0..5 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        genres.iter_mut().for_each(|texts| texts.shuffle(&mut random));
        let mut table = TableWriter::new(&[], &["question", "stance", "genre", "text"]);
        for n in 0..30 * 8 {
            let genre = usize::from((n % 2 == 0) == random.random_bool(0.85));
            let question = format!("Motion {}: {}?", n / 8 + 1, topics[n / 8 % topics.len()]);
            table.row(&[
                &question,
                ["yes", "no"][n % 2],
                ["comment", "encyclopedia"][genre],
                genres[genre][n],
            ]);
        }
        scratch.write("p.csv", table.finish());
        scratch.write("unread.toml", "corpus = { files = ['p.csv'], columns.genre = '' }");
        let [passed, unread] = ["p.csv", "unread.toml"].map(|input| {
            let study = format!("study {input} --model HuggingFaceTB/SmolLM2-135M-Instruct --out out --json");
            let readings = json_of(&mut scratch.command_online(&study))["readings"].take();
            readings.as_array().unwrap().iter().filter(|reading| reading["verdict"] == "passed").count()
        });
        println!("Draw {seed}: {passed} readings pass, and {unread} with the genre left unread");
        assert_eq!(passed, 0);
    }
}
