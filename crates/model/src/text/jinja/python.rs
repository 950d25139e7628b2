//! Values as Python writes them, and arguments as it takes them.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, ValueKind, from_args};
use minijinja::{Error, Value};

use super::invalid;

/// A list or dictionary of the caller's, which shows itself as Python's would, even when joined to text with `~`.
#[derive(Debug)]
struct Data(Value);

impl Object for Data {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.0.kind() == ValueKind::Map { ObjectRepr::Map } else { ObjectRepr::Seq }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.0.as_object().map_or(Enumerator::Empty, |inner| inner.enumerate())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&repr(&self.0))
    }
}

pub(super) fn from_json(json: serde_json::Value) -> Value {
    match json {
        serde_json::Value::Array(items) => {
            Value::from_object(Data(items.into_iter().map(from_json).collect()))
        }
        serde_json::Value::Object(entries) => Value::from_object(Data(
            entries.into_iter().map(|(key, value)| (key, from_json(value))).collect(),
        )),
        scalar => Value::from_serialize(scalar),
    }
}

/// The arguments with these names, each given by position or by name. `None` stands for one that is left out.
pub(super) fn arguments<const N: usize>(
    given: &[Value],
    names: [&str; N],
) -> Result<[Option<Value>; N], Error> {
    let (by_position, by_name): (&[Value], Kwargs) = from_args(given)?;
    if by_position.len() > N {
        return Err(invalid(format!("it takes at most {N} arguments")));
    }
    let found = std::array::from_fn(|at| {
        by_position.get(at).cloned().or_else(|| by_name.get::<Value>(names[at]).ok())
    });
    by_name.assert_all_used()?;
    Ok(found.map(|value| value.filter(|value| !value.is_none() && !value.is_undefined())))
}

/// An argument that is a whole number, or `usual`.
pub(super) fn whole(argument: Option<Value>, usual: i64) -> Result<i64, Error> {
    argument.map_or(Ok(usual), i64::try_from)
}

pub(super) fn is_true(argument: Option<Value>) -> bool {
    argument.is_some_and(|value| value.is_true())
}

/// Python counts four separators as white space that Unicode does not.
pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

pub(super) fn str(value: &Value) -> String {
    match value.kind() {
        ValueKind::String | ValueKind::Undefined => value.to_string(),
        _ => repr(value),
    }
}

pub(super) fn repr(value: &Value) -> String {
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::String => quoted(value.as_str().unwrap_or_default()),
        ValueKind::Number => number(value),
        ValueKind::Seq | ValueKind::Iterable => {
            format!("[{}]", items().map(|item| repr(&item)).collect::<Vec<_>>().join(", "))
        }
        ValueKind::Map => {
            let entry =
                |key: Value| format!("{}: {}", repr(&key), repr(&value.get_item(&key).unwrap_or_default()));
            format!("{{{}}}", items().map(entry).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    // Rust's idea of what can be printed is Python's, but for a combining mark at the start of a text.
    let is_printable = |c: char| format!("a{c}").escape_debug().count() == 2;
    let escape = |c: char| match c {
        '\n' | '\r' | '\t' | '\\' => c.escape_default().to_string(),
        _ if c == quote => format!("\\{c}"),
        // The last planes are private, and hold the marks that keep users' text literal.
        '\'' | '"' | '\u{f0000}'.. => c.to_string(),
        _ if is_printable(c) => c.to_string(),
        ..'\u{100}' => format!("\\x{:02x}", c as u32),
        ..'\u{10000}' => format!("\\u{:04x}", c as u32),
        _ => format!("\\U{:08x}", c as u32),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}

/// Python gives a very large or small float an exponent of two digits or more.
fn number(value: &Value) -> String {
    match f64::try_from(value.clone()) {
        Ok(float) if !value.is_integer() && float != 0.0 && !(1e-4..1e16).contains(&float.abs()) => {
            let scientific = format!("{float:e}");
            let parts = scientific
                .split_once('e')
                .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
            parts.map_or_else(|| scientific.to_lowercase(), |(digits, power)| format!("{digits}e{power:+03}"))
        }
        _ => value.to_string(),
    }
}

/// `json.dumps`, which differs from MiniJinja's filter in its spaces and its escapes.
pub(super) struct Json {
    pub ascii: bool,
    pub indent: Option<String>,
    /// After an item, and after a key.
    pub separators: [String; 2],
    pub sorts: bool,
}

impl Json {
    pub(super) fn dumps(&self, value: &Value, depth: usize) -> Result<String, Error> {
        let (brackets, items): ([char; 2], Result<Vec<String>, Error>) = match value.kind() {
            ValueKind::None => return Ok("null".into()),
            ValueKind::Bool => return Ok(value.is_true().to_string()),
            ValueKind::Number => return Ok(number(value)),
            ValueKind::String => return Ok(self.string(&value.to_string())),
            ValueKind::Seq | ValueKind::Iterable => {
                (['[', ']'], value.try_iter()?.map(|item| self.dumps(&item, depth + 1)).collect())
            }
            ValueKind::Map => {
                let mut keys: Vec<Value> = value.try_iter()?.collect();
                if self.sorts {
                    keys.sort();
                }
                let entry = |key: Value| {
                    let name =
                        key.as_str().map_or_else(|| self.dumps(&key, 0), |name| Ok(name.to_owned()))?;
                    Ok([self.string(&name), self.dumps(&value.get_item(&key)?, depth + 1)?]
                        .join(&self.separators[1]))
                };
                (['{', '}'], keys.into_iter().map(entry).collect())
            }
            other => return Err(invalid(format!("{other} cannot be written as JSON"))),
        };
        let ([open, close], items) = (brackets, items?);
        let line = |depth| {
            self.indent
                .iter()
                .filter(|_| !items.is_empty())
                .map(|step| format!("\n{}", step.repeat(depth)))
                .collect::<String>()
        };
        let between = format!("{}{}", self.separators[0], line(depth + 1));
        Ok(format!("{open}{}{}{}{close}", line(depth + 1), items.join(&between), line(depth)))
    }

    fn string(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        let escape = |c: char| match c {
            ..'\x7f' | '\u{f0000}'.. => c.to_string(),
            _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        };
        if self.ascii { quoted.chars().map(escape).collect() } else { quoted }
    }
}
