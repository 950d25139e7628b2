//! Methods of Python's strings, lists and dictionaries that MiniJinja lacks, or counts in bytes and not in characters.

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback;

use super::invalid;
use super::python::{arguments, is_space, is_true, whole};

/// The widest padding that a template may ask for.
const WIDEST: i64 = 1 << 20;

pub(super) fn call(
    state: &State<'_, '_>,
    value: &Value,
    method: &str,
    given: &[Value],
) -> Result<Value, Error> {
    let own = match (value.as_str(), method) {
        (Some(text), _) => of_text(text, method, given)?,
        (None, "copy") if matches!(value.kind(), ValueKind::Map | ValueKind::Seq) => Some(value.clone()),
        (None, "index") if value.kind() == ValueKind::Seq => Some(
            value
                .try_iter()?
                .position(|item| given.first() == Some(&item))
                .ok_or(invalid("it is not in the list"))?
                .into(),
        ),
        _ => None,
    };
    own.map_or_else(|| unknown_method_callback(state, value, method, given), Ok)
}

/// `None` for a method that is left to MiniJinja.
pub(super) fn of_text(text: &str, method: &str, given: &[Value]) -> Result<Option<Value>, Error> {
    let first = || given.first().and_then(Value::as_str).ok_or(invalid(format!("{method} takes a string")));
    let each = |holds: fn(char) -> bool| !text.is_empty() && text.chars().all(holds);
    Ok(Some(match method {
        "strip" | "lstrip" | "rstrip" => {
            let [set] = arguments(given, ["chars"])?;
            let goes =
                |c: char| set.as_ref().and_then(Value::as_str).map_or(is_space(c), |set| set.contains(c));
            let text = if method == "rstrip" { text } else { text.trim_start_matches(goes) };
            if method == "lstrip" { text } else { text.trim_end_matches(goes) }.into()
        }
        "split" | "rsplit" => split(text, method == "rsplit", given)?.into_iter().collect(),
        "splitlines" => {
            lines(text, is_true(arguments(given, ["keepends"])?[0].clone())).into_iter().collect()
        }
        "partition" | "rpartition" => {
            let (separator, is_last) = (first()?, method == "rpartition");
            let found = if is_last { text.rsplit_once(separator) } else { text.split_once(separator) };
            let neither = if is_last { ["", "", text] } else { [text, "", ""] };
            found.map_or(neither, |(before, after)| [before, separator, after]).into_iter().collect()
        }
        "find" | "rfind" | "index" | "rindex" | "count" => search(text, method, first()?, given)?.into(),
        "removeprefix" => text.strip_prefix(first()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(first()?).unwrap_or(text).into(),
        "ljust" | "rjust" | "center" | "zfill" => padded(text, method, given)?.into(),
        "title" => {
            let follows_letter =
                [false].into_iter().chain(text.chars().map(|c| c.is_lowercase() || c.is_uppercase()));
            let cased = |(c, follows): (char, bool)| {
                if follows { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() }
            };
            text.chars().zip(follows_letter).map(cased).collect::<String>().into()
        }
        "swapcase" => {
            let swapped = |c: char| {
                if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() }
            };
            text.chars().map(swapped).collect::<String>().into()
        }
        "casefold" => text.to_uppercase().to_lowercase().into(),
        "islower" => has_only_case(text, char::is_lowercase).into(),
        "isupper" => has_only_case(text, char::is_uppercase).into(),
        "isspace" => each(is_space).into(),
        "isalpha" => each(char::is_alphabetic).into(),
        "isalnum" => each(char::is_alphanumeric).into(),
        "isdigit" | "isdecimal" | "isnumeric" => each(char::is_numeric).into(),
        _ => return Ok(None),
    }))
}

pub(super) fn has_only_case(text: &str, is_of_case: fn(char) -> bool) -> bool {
    let mut letters = text.chars().filter(|c| c.is_lowercase() || c.is_uppercase()).peekable();
    letters.peek().is_some() && letters.all(is_of_case)
}

pub(super) fn lines(text: &str, keeps_ends: bool) -> Vec<&str> {
    let is_end = |c: char| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some(line) = rest.split_inclusive(is_end).next() {
        let length = line.len() + usize::from(line.ends_with('\r') && rest[line.len()..].starts_with('\n'));
        lines.push(if keeps_ends { &rest[..length] } else { line.trim_end_matches(is_end) });
        rest = &rest[length..];
    }
    lines
}

fn split<'a>(text: &'a str, from_end: bool, given: &[Value]) -> Result<Vec<&'a str>, Error> {
    let [separator, most] = arguments(given, ["sep", "maxsplit"])?;
    let count = usize::try_from(whole(most, -1)?).map_or(usize::MAX, |cuts| cuts.saturating_add(1));
    let mut parts = Vec::new();
    match separator.as_ref().and_then(Value::as_str) {
        Some("") => return Err(invalid("the separator is empty")),
        Some(separator) if from_end => parts.extend(text.rsplitn(count, separator)),
        Some(separator) => parts.extend(text.splitn(count, separator)),
        None => {
            let mut rest = Some(text);
            let trimmed = |rest: &'a str| {
                if from_end { rest.trim_end_matches(is_space) } else { rest.trim_start_matches(is_space) }
            };
            while let Some(left) = rest.map(trimmed).filter(|left| !left.is_empty()) {
                let cut = if from_end {
                    left.rsplit_once(is_space).map(|(rest, word)| (word, rest))
                } else {
                    left.split_once(is_space)
                };
                let cut = cut.filter(|_| parts.len() + 1 < count);
                parts.push(cut.map_or(left, |(word, _)| word));
                rest = cut.map(|(_, rest)| rest);
            }
        }
    }
    if from_end {
        parts.reverse();
    }
    Ok(parts)
}

fn search(text: &str, method: &str, wanted: &str, given: &[Value]) -> Result<i64, Error> {
    let ([_, start, end], length) = (arguments(given, ["sub", "start", "end"])?, text.chars().count() as i64);
    let place = |at: i64| (if at < 0 { at + length } else { at }).clamp(0, length) as usize;
    let (start, end) = (place(whole(start, 0)?), place(whole(end, length)?));
    let part: String = text.chars().take(end).skip(start).collect();
    let found = if method.starts_with('r') { part.rfind(wanted) } else { part.find(wanted) };
    match found.map(|byte| (start + part[..byte].chars().count()) as i64) {
        _ if method == "count" => Ok(part.matches(wanted).count() as i64),
        None if method.ends_with("index") => Err(invalid("the substring is not found")),
        found => Ok(found.unwrap_or(-1)),
    }
}

fn padded(text: &str, method: &str, given: &[Value]) -> Result<String, Error> {
    let [width, fill] = arguments(given, ["width", "fillchar"])?;
    let width = whole(width, 80)?.clamp(0, WIDEST) as usize;
    let room = width.saturating_sub(text.chars().count());
    let (fill, left) = match (fill.as_ref().and_then(Value::as_str).unwrap_or(" "), method) {
        (_, "zfill") => {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            return Ok([sign, &"0".repeat(room), digits].concat());
        }
        (fill, _) if fill.chars().count() != 1 => return Err(invalid("the fill must be one character")),
        (fill, "ljust") => (fill, 0),
        (fill, "rjust") => (fill, room),
        (fill, _) => (fill, room / 2 + (room & width & 1)),
    };
    Ok([&fill.repeat(left), text, &fill.repeat(room - left)].concat())
}
