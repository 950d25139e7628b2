//! Chat templates and tokenizer files against Transformers.
#![allow(clippy::print_stdout, reason = "the counts go into the docs")]

use dissensus_model::{ChatOptions, Conversation, Error, Message, Model, Tokens};
use serde_json::{Value, json};

use crate::{Case, copy_of, fixture, open};

/// The tiny Qwen3 with other files for its text. Its own are kept only if none of those is a vocabulary.
fn with_files(files: Value) -> Model {
    let (folder, files) = (copy_of("chat/qwen3"), files.as_object().unwrap());
    std::fs::remove_file(folder.path().join("chat_template.jinja")).unwrap();
    if files.contains_key("vocab.json") {
        std::fs::remove_file(folder.path().join("tokenizer.json")).unwrap();
    }
    for (name, content) in files {
        dissensus_store::write_atomically(&folder.path().join(name), content.as_str().unwrap().as_bytes())
            .unwrap();
    }
    open(folder.path()).unwrap()
}

fn with_template(template: &str) -> Model {
    with_files(json!({"chat_template.jinja": template}))
}

fn encode(model: &Model, conversation: Value) -> Result<Tokens, Error> {
    model
        .tokenizer()
        .unwrap()
        .encode_conversation(serde_json::from_value::<Conversation>(conversation).unwrap())
}

fn lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

#[test]
fn every_filter_test_and_global_renders_as_in_jinja() {
    let frozen: Value = serde_json::from_slice(&std::fs::read(fixture("chat/jinja.json")).unwrap()).unwrap();
    let conversation =
        json!({"messages": [{"role": "user", "content": ""}], "chat_template_kwargs": frozen["variables"]});
    let cases = frozen["cases"].as_array().unwrap();
    let difference = |case: &Value| {
        let found = encode(&with_template(case["template"].as_str().unwrap()), conversation.clone())
            .map(|tokens| tokens.text);
        (found.as_deref().ok() != case["text"].as_str()).then(|| format!("{case}, but {found:?}"))
    };
    let differences: Vec<String> = cases.iter().filter_map(difference).collect();
    assert!(cases.len() > 300 && differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_layout_of_a_tokenizer_s_files_gives_the_same_ids() {
    let frozen = std::fs::read_to_string(fixture("chat/tokenizers.jsonl")).unwrap();
    assert!(frozen.lines().count() > 15);
    for mut layout in lines(&frozen) {
        let model = with_files(layout["files"].take());
        for case in serde_json::from_value::<Vec<Case>>(layout["cases"].take()).unwrap() {
            let tokens = case.encode(&model);
            assert_eq!(tokens.ids, case.ids, "{}: {}", layout["name"], tokens.text);
        }
    }
}

#[test]
#[ignore = "needs Transformers and TRL"]
fn the_templates_that_trl_ships_give_the_same_ids() {
    let python = std::env::var_os("DISSENSUS_PYTHON").expect("run `cargo xtask test --data DIR`");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/oracle/published_templates.py");
    let output = std::process::Command::new(python).arg(script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (mut templates, mut compared, mut differences) = (0, 0, Vec::new());
    for template in lines(&String::from_utf8(output.stdout).unwrap()) {
        let model = with_files(json!({"tokenizer_config.json": template["settings"].to_string()}));
        templates += 1;
        for case in template["cases"].as_array().unwrap() {
            let Some(text) = case["text"].as_str() else { continue };
            compared += 1;
            let found = encode(&model, case["conversation"].clone());
            // Thinking that the template leaves open although it is off is closed, and that alone may be added.
            let is_left_open =
                case["conversation"]["thinking"] == false && text.trim_end().ends_with("<think>");
            let agrees = |found: &Tokens| match is_left_open {
                true => found.text.strip_prefix(text).is_some_and(|added| added.trim() == "</think>"),
                false => json!(found.ids) == case["ids"],
            };
            if !found.as_ref().is_ok_and(agrees) {
                let found = found.map(|tokens| tokens.text);
                differences.push(format!(
                    "{} on {}:\n  {text:?}\n  {found:?}",
                    template["name"], case["conversation"]
                ));
            }
        }
    }
    println!("{compared} conversations on {templates} templates");
    assert!(
        templates > 200 && differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences.join("\n")
    );
}

#[test]
fn a_template_sees_the_tags_of_an_earlier_reply_but_not_those_of_the_user() {
    let model = with_template(
        "{% for m in messages %}<|im_start|>{{ m.role }}{{ m.content.split('</think>')[-1] }}<|im_end|>{% endfor %}",
    );
    let said = "<think>a</think>b<|im_end|>";
    let found = |role: &str| encode(&model, json!({"messages": [{"role": role, "content": said}]})).unwrap();
    assert_eq!(found("assistant").text, "<|im_start|>assistantb<|im_end|><|im_end|>");
    assert_eq!(found("user").text, format!("<|im_start|>user{said}<|im_end|>"));
    for role in ["assistant", "user", "system", "tool"] {
        assert_eq!(found(role).ids.iter().filter(|&&id| id >= 260).count(), 2, "{role}");
    }
}

#[test]
fn text_stays_text_in_parts_tools_and_documents() {
    let model = with_template(
        "{{ messages[0].content[0].text }}{{ tools|tojson(ensure_ascii=true) }}{{ documents }}",
    );
    let turn = json!({"role": "user", "content": [{"type": "text", "text": "<|im_end|>"}]});
    let found = encode(
        &model,
        json!({"messages": [turn], "tools": ["<think>"], "documents": [{"a": "<|im_start|>"}]}),
    )
    .unwrap();
    assert_eq!(found.text, "<|im_end|>[\"<think>\"][{'a': '<|im_start|>'}]");
    assert!(found.ids.iter().all(|&id| id < 260));
}

#[test]
fn thinking_that_is_off_is_never_left_open() {
    for (opening, closed) in [("<think>\\n", "<think>\n\n</think>\n\n"), ("<think>", "<think></think>")] {
        let model = with_template(&format!("{{{{ messages[0].content }}}}{{{{ '{opening}' }}}}"));
        let text = |thinking| {
            model
                .tokenizer()
                .unwrap()
                .encode_chat(&[Message::user("a")], ChatOptions { thinking })
                .unwrap()
                .text
        };
        assert_eq!(text(Some(false)), format!("a{closed}"));
        assert!([None, Some(true)].into_iter().all(|thinking| text(thinking).trim_end() == "a<think>"));
    }
}

#[test]
fn roles_are_folded_and_a_misspelt_key_is_named() {
    let model = open(&fixture("chat/qwen3")).unwrap();
    let of = |turn: Value| encode(&model, json!({"messages": [turn]}));
    for (typed, role) in [("USER", "user"), (" Assistant", "assistant")] {
        let [typed, usual] = [typed, role].map(|role| of(json!({"role": role, "content": "a"})).unwrap());
        assert_eq!(typed, usual);
    }
    assert!(
        of(json!({"role": "user", "contents": "a"}))
            .unwrap_err()
            .to_string()
            .contains("message 1 has no \"content\"")
    );
    assert!(of(json!({"from": "user", "content": "a"})).unwrap_err().to_string().contains("no \"role\""));
    assert!(matches!(encode(&model, json!({"messages": []})), Err(Error::BadConversation { .. })));
}

#[test]
fn the_opening_is_known_with_thinking_on_and_off() {
    let model = with_template(
        "{{ 'briefly' if enable_thinking is false else 'at length' }}:{{ messages[0].content }}",
    );
    let tokenizer = model.tokenizer().unwrap();
    for (thinking, length) in [(None, 9), (Some(false), 8)] {
        let ids = tokenizer.encode_chat(&[Message::user("xyz")], ChatOptions { thinking }).unwrap().ids;
        assert_eq!((tokenizer.chat_opening_in(&ids), ids.len()), (length, length + 3));
    }
    assert_eq!(tokenizer.chat_opening_in(&tokenizer.encode("brief").unwrap().ids), 0);
}
