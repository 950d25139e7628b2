//! The Jinja environment that Transformers gives a chat template, on MiniJinja.
//!
//! Only what differs is written here, and `fixtures/oracle/jinja_cases.py` checks each name against the real one.

mod filters;
mod methods;
mod python;

use std::sync::OnceLock;

use minijinja::value::{Kwargs, Object, ObjectRepr, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use regex::Regex;

/// A template is a program from the model's publisher; this many steps end one that would not.
const FUEL: u64 = 5_000_000;
/// A prompt must not change from day to day. This is the date that Llama 3 gives itself when it has no clock.
const TODAY: jiff::civil::DateTime = jiff::civil::date(2024, 7, 26).at(0, 0, 0, 0);

/// It is compiled on first use, so that a template we cannot parse does not stand in the way of plain text.
pub(super) struct Template {
    source: String,
    compiled: OnceLock<Environment<'static>>,
}

impl Template {
    pub(super) fn new(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn render(
        &self,
        variables: serde_json::Map<String, serde_json::Value>,
    ) -> Result<String, Error> {
        if self.compiled.get().is_none() {
            let mut environment = environment();
            environment.add_template_owned("chat", adapted(&self.source))?;
            self.compiled.get_or_init(|| environment);
        }
        let environment = self.compiled.get_or_init(environment);
        environment.get_template("chat")?.render(python::from_json(variables.into()))
    }
}

/// Jinja reads every line ending as `\n`. `generation` only marks the assistant's words for training, and has its own scope.
fn adapted(source: &str) -> String {
    let tags = Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})").expect("the pattern is valid");
    tags.replace_all(&source.replace("\r\n", "\n").replace('\r', "\n"), "${1}with${2}").into_owned()
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(methods::call);
    environment.set_formatter(|output, _, value| Ok(output.write_str(&python::str(value))?));
    filters::add_to(&mut environment);

    environment.add_function("raise_exception", |message: Value| Err::<(), _>(invalid(message)));
    environment.add_function("strftime_now", |format: &str| {
        jiff::fmt::strtime::format(format, TODAY).map_err(invalid)
    });
    environment.add_function("cycler", |items: minijinja::value::Rest<Value>| {
        minijinja_contrib::globals::cycler(items.0)
    });
    environment.add_function("joiner", minijinja_contrib::globals::joiner);
    environment.add_global("dict", Value::from_object(Dict));

    let has_length = |value: &Value| {
        use ValueKind::{Map, Seq, String, Undefined};
        matches!(value.kind(), Undefined | String | Seq | Map) || value.len().is_some()
    };
    environment.add_test("sequence", has_length);
    environment
        .add_test("iterable", move |value: &Value| has_length(value) || value.kind() == ValueKind::Iterable);
    environment
        .add_test("number", |value: &Value| matches!(value.kind(), ValueKind::Number | ValueKind::Bool));
    environment
        .add_test("lower", |value: &Value| methods::has_only_case(&python::str(value), char::is_lowercase));
    environment
        .add_test("upper", |value: &Value| methods::has_only_case(&python::str(value), char::is_uppercase));
    // A macro is a map with its `arguments`, and a function has no kind of its own.
    environment.add_test("callable", |value: &Value| {
        value.is_undefined() || value.kind() == ValueKind::Plain || value.to_string().starts_with("<macro ")
    });
    environment
}

fn invalid(problem: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, problem.to_string())
}

/// Python's `dict`, which is called and has `fromkeys`.
#[derive(Debug)]
struct Dict;

impl Object for Dict {
    fn repr(self: &std::sync::Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &std::sync::Arc<Self>, _: &State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
        let (from, named): (Option<Value>, Kwargs) = minijinja::value::from_args(arguments)?;
        let mut pairs = Vec::new();
        for source in from.into_iter().chain([Value::from(named)]) {
            for item in source.try_iter()? {
                pairs.push(match source.kind() {
                    ValueKind::Map => (item.clone(), source.get_item(&item)?),
                    _ => (item.get_item_by_index(0)?, item.get_item_by_index(1)?),
                });
            }
        }
        Ok(pairs.into_iter().collect())
    }

    fn call_method(
        self: &std::sync::Arc<Self>,
        _: &State<'_, '_>,
        name: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        if name != "fromkeys" {
            return Err(ErrorKind::UnknownMethod.into());
        }
        let (keys, value): (Value, Option<Value>) = minijinja::value::from_args(arguments)?;
        Ok(keys.try_iter()?.map(|key| (key, value.clone().unwrap_or(().into()))).collect())
    }
}
