//! Jinja's filters, where MiniJinja lacks one or gives another result.

use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, State, Value};

use super::python::{self, Json, arguments, is_space, is_true, whole};
use super::{invalid, methods};

type Given = Rest<Value>;

pub(super) fn add_to(environment: &mut Environment<'static>) {
    for (filter, method) in [("trim", "strip"), ("center", "center")] {
        let on_text = move |value: &Value, given: Given| {
            Ok::<_, Error>(methods::of_text(&python::str(value), method, &given)?.unwrap_or_default())
        };
        environment.add_filter(filter, on_text);
    }
    for name in ["length", "count"] {
        environment.add_filter(name, |value: &Value| {
            if value.is_undefined() { Ok(0) } else { minijinja::filters::length(value) }
        });
    }
    for name in ["escape", "e"] {
        environment
            .add_filter(name, |value: &Value| if value.is_safe() { value.clone() } else { escape(value) });
    }
    environment.add_filter("forceescape", escape);
    environment.add_filter("string", python::str);
    environment.add_filter("pprint", python::repr);
    environment.add_filter("items", |value: &Value| {
        if value.is_undefined() {
            Ok(Value::from(Vec::<Value>::new()))
        } else {
            minijinja::filters::items(value)
        }
    });
    // A prompt must be the same each time, and the first is as likely as any.
    environment.add_filter("random", minijinja::filters::first);
    environment
        .add_filter("striptags", |value: &Value| minijinja_contrib::filters::striptags(python::str(value)));
    environment.add_filter("wordcount", |text: &str| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count()
    });
    environment.add_filter("tojson", tojson);
    environment.add_filter("join", join);
    environment.add_filter("replace", replace);
    environment.add_filter("indent", indent);
    environment.add_filter("truncate", truncate);
    environment.add_filter("wordwrap", wordwrap);
    environment.add_filter("filesizeformat", filesizeformat);
    environment.add_filter("urlencode", urlencode);
    environment.add_filter("xmlattr", xmlattr);
    environment.add_filter("int", int);
    environment.add_filter("float", float);
    environment.add_filter("round", round);
    environment.add_filter("sum", sum);
    environment.add_filter("sort", sort);
    environment.add_filter("title", title);
    environment.add_filter("min", |items: &Value, given: Given| extreme(items, &given, false));
    environment.add_filter("max", |items: &Value, given: Given| extreme(items, &given, true));
    environment.add_filter("default", default);
    environment.add_filter("d", default);
}

fn tojson(value: &Value, given: Given) -> Result<String, Error> {
    let [ascii, indent, separators, sorts] =
        arguments(&given, ["ensure_ascii", "indent", "separators", "sort_keys"])?;
    let indent = indent.as_ref().map(indentation).transpose()?;
    let separators = match separators {
        Some(both) => [both.get_item_by_index(0)?.to_string(), both.get_item_by_index(1)?.to_string()],
        None => [if indent.is_some() { "," } else { ", " }.into(), ": ".into()],
    };
    Json { ascii: is_true(ascii), indent, separators, sorts: is_true(sorts) }.dumps(value, 0)
}

/// From its text, or its number of spaces.
fn indentation(width: &Value) -> Result<String, Error> {
    width.as_str().map_or_else(|| Ok(" ".repeat(u8::try_from(width.clone())?.into())), |text| Ok(text.into()))
}

fn escape(value: &Value) -> Value {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&#34;"), ('\'', "&#39;")];
    Value::from_safe_string(
        entities.into_iter().fold(python::str(value), |text, (c, entity)| text.replace(c, entity)),
    )
}

/// Each item, or its `attribute`, which may be a dotted path.
fn picked(items: &Value, attribute: Option<Value>) -> Result<Vec<Value>, Error> {
    let path = attribute.map(|attribute| attribute.to_string()).unwrap_or_default();
    let step = |item: Value, part: &str| {
        part.parse().map_or_else(|_| item.get_attr(part), |index| item.get_item_by_index(index))
    };
    items.try_iter()?.map(|item| path.split_terminator('.').try_fold(item, step)).collect()
}

fn join(items: &Value, given: Given) -> Result<String, Error> {
    let [between, attribute] = arguments(&given, ["d", "attribute"])?;
    let texts: Vec<String> = picked(items, attribute)?.iter().map(python::str).collect();
    Ok(texts.join(&python::str(&between.unwrap_or_default())))
}

fn sum(state: &State<'_, '_>, items: &Value, given: Given) -> Result<Value, Error> {
    let [attribute, start] = arguments(&given, ["attribute", "start"])?;
    minijinja::filters::sum(state, start.into_iter().chain(picked(items, attribute)?).collect())
}

/// MiniJinja's takes its arguments by name alone.
fn sort(state: &State<'_, '_>, items: Value, given: Given) -> Result<Value, Error> {
    let names = ["reverse", "case_sensitive", "attribute"];
    let named =
        names.into_iter().zip(arguments(&given, names)?).filter_map(|(name, value)| Some((name, value?)));
    minijinja::filters::sort(state, items, named.collect())
}

/// Unlike Python's method, it starts no word after an apostrophe.
fn title(text: &str) -> String {
    let capitalized = |word: &str| {
        let (first, rest) = word.split_at(word.chars().next().map_or(0, char::len_utf8));
        first.to_uppercase() + &rest.to_lowercase()
    };
    text.split_inclusive(|c| is_space(c) || "-({[<".contains(c)).map(capitalized).collect()
}

fn extreme(items: &Value, given: &[Value], is_greatest: bool) -> Result<Value, Error> {
    let [minds_case, attribute] = arguments(given, ["case_sensitive", "attribute"])?;
    let minds_case = is_true(minds_case);
    let key = |key: Value| {
        key.as_str().filter(|_| !minds_case).map_or(key.clone(), |text| text.to_lowercase().into())
    };
    let keyed = picked(items, attribute)?.into_iter().map(key).zip(items.try_iter()?);
    let found = keyed.min_by(|(a, _), (b, _)| if is_greatest { b.cmp(a) } else { a.cmp(b) });
    Ok(found.map(|(_, item)| item).unwrap_or_default())
}

fn default(value: &Value, given: Given) -> Result<Value, Error> {
    let [other, also_if_false] = arguments(&given, ["default_value", "boolean"])?;
    let is_lacking = value.is_undefined() || is_true(also_if_false) && !value.is_true();
    // A first argument of none is meant.
    let other = other.or(given.first().filter(|first| !first.is_kwargs()).cloned()).unwrap_or("".into());
    Ok(if is_lacking { other } else { value.clone() })
}

fn replace(value: &Value, given: Given) -> Result<String, Error> {
    let [old, new, count] = arguments(&given, ["old", "new", "count"])?;
    let [old, new] = [old, new].map(|text| python::str(&text.unwrap_or_default()));
    Ok(python::str(value).replacen(&old, &new, usize::try_from(whole(count, -1)?).unwrap_or(usize::MAX)))
}

fn indent(text: &str, given: Given) -> Result<String, Error> {
    let [width, first, blank] = arguments(&given, ["width", "first", "blank"])?;
    let (step, first, blank) = (indentation(&width.unwrap_or(4.into()))?, is_true(first), is_true(blank));
    let indented = |(at, line): (usize, &str)| {
        let is_indented = if at == 0 { first } else { blank || !line.is_empty() };
        format!("{}{line}", if is_indented { &step } else { "" })
    };
    Ok(methods::lines(&format!("{text}\n"), false)
        .into_iter()
        .enumerate()
        .map(indented)
        .collect::<Vec<_>>()
        .join("\n"))
}

fn truncate(text: &str, given: Given) -> Result<String, Error> {
    let [length, cuts_words, end, leeway] = arguments(&given, ["length", "killwords", "end", "leeway"])?;
    let (length, end) = (whole(length, 255)?, end.map_or("...".into(), |end| end.to_string()));
    if text.chars().count() as i64 <= length.saturating_add(whole(leeway, 5)?) {
        return Ok(text.into());
    }
    let kept = usize::try_from(length - end.chars().count() as i64)
        .map_err(|_| invalid("the length is shorter than the end"))?;
    let start: String = text.chars().take(kept).collect();
    let whole_words =
        start.rsplit_once(' ').filter(|_| !is_true(cuts_words)).map_or(&*start, |(words, _)| words);
    Ok(format!("{whole_words}{end}"))
}

fn wordwrap(text: &str, given: Given) -> Result<String, Error> {
    let [width, cuts_words, between, at_hyphens] =
        arguments(&given, ["width", "break_long_words", "wrapstring", "break_on_hyphens"])?;
    let [cuts_words, at_hyphens] =
        [cuts_words, at_hyphens].map(|flag| flag.is_none_or(|flag| flag.is_true()));
    let splitter = if at_hyphens {
        textwrap::WordSplitter::HyphenSplitter
    } else {
        textwrap::WordSplitter::NoHyphenation
    };
    let options = textwrap::Options::new(whole(width, 79)?.max(1) as usize)
        .break_words(cuts_words)
        .word_splitter(splitter);
    let wrapped: Vec<_> =
        methods::lines(text, false).into_iter().flat_map(|line| textwrap::wrap(line, &options)).collect();
    Ok(wrapped.join(&between.map_or("\n".into(), |between| between.to_string())))
}

fn filesizeformat(value: &Value, given: Given) -> Result<String, Error> {
    let [is_binary] = arguments(&given, ["binary"])?.map(is_true);
    let (bytes, base) =
        (number(value).ok_or(invalid("it takes a number"))?, if is_binary { 1_024.0_f64 } else { 1_000.0 });
    if bytes < base {
        return Ok(if bytes == 1.0 { "1 Byte".into() } else { format!("{} Bytes", bytes.trunc()) });
    }
    let (power, prefix) =
        (1..).zip("KMGTPEZY".chars()).find(|&(power, _)| bytes < base.powi(power + 1)).unwrap_or((8, 'Y'));
    let unit = if is_binary { format!("{prefix}iB") } else { format!("{prefix}B").replace('K', "k") };
    Ok(format!("{:.1} {unit}", bytes / base.powi(power)))
}

fn urlencode(value: &Value) -> Result<String, Error> {
    let encode = |value: &Value, kept: &str| {
        let is_kept = |byte: u8| byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte);
        python::str(value)
            .bytes()
            .map(|byte| if is_kept(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
            .collect::<String>()
    };
    let pairs = match value.kind() {
        ValueKind::Map => minijinja::filters::items(value)?,
        ValueKind::Seq | ValueKind::Iterable => value.clone(),
        _ => return Ok(encode(value, "_.-~/")),
    };
    let pair = |pair: Value| {
        Ok(pair
            .try_iter()?
            .map(|part| encode(&part, "_.-~ ").replace(' ', "+"))
            .collect::<Vec<_>>()
            .join("="))
    };
    Ok(pairs.try_iter()?.map(pair).collect::<Result<Vec<_>, Error>>()?.join("&"))
}

fn xmlattr(entries: &Value, given: Given) -> Result<String, Error> {
    let [leads] = arguments(&given, ["autospace"])?;
    let attribute = |key: Value| {
        let value = entries.get_item(&key).ok().filter(|value| !value.is_none() && !value.is_undefined())?;
        Some(format!(" {}=\"{}\"", escape(&key), escape(&value)))
    };
    let all: String = entries.try_iter()?.filter_map(attribute).collect();
    Ok(if leads.is_none_or(|leads| leads.is_true()) { all } else { all.trim_start().into() })
}

fn number(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some(text) => text.trim_matches(is_space).parse().ok(),
        None if value.kind() == ValueKind::Bool => Some(u8::from(value.is_true()).into()),
        None => f64::try_from(value.clone()).ok(),
    }
}

fn int(value: &Value, given: Given) -> Result<Value, Error> {
    let [otherwise, base] = arguments(&given, ["default", "base"])?;
    let base = whole(base, 10)?.clamp(2, 36) as u32;
    let in_base = |text: &str| {
        let prefix = [(2, "0b"), (8, "0o"), (16, "0x")]
            .into_iter()
            .find(|&(own, _)| own == base)
            .map_or("", |(_, prefix)| prefix);
        let text = text.trim_matches(is_space);
        i64::from_str_radix(text.strip_prefix(prefix).unwrap_or(text), base).ok()
    };
    let found = value
        .as_str()
        .map_or(value.as_i64(), in_base)
        .or_else(|| number(value).filter(|float| float.is_finite()).map(|float| float as i64));
    Ok(found.map_or(otherwise.unwrap_or(0.into()), Value::from))
}

fn float(value: &Value, given: Given) -> Result<Value, Error> {
    let [otherwise] = arguments(&given, ["default"])?;
    Ok(number(value).map_or(otherwise.unwrap_or(0.0.into()), Value::from))
}

fn round(value: &Value, given: Given) -> Result<Value, Error> {
    let [places, method] = arguments(&given, ["precision", "method"])?;
    let (float, places) = (f64::try_from(value.clone())?, whole(places, 0)?.clamp(-300, 300) as i32);
    let scale = 10_f64.powi(places);
    Ok(match method.as_ref().and_then(Value::as_str).unwrap_or("common") {
        "ceil" => ((float * scale).ceil() / scale).into(),
        "floor" => ((float * scale).floor() / scale).into(),
        _ if value.is_integer() => (((float * scale).round_ties_even() / scale) as i64).into(),
        // By its digits, since scaling would round first.
        _ if places >= 0 => format!("{float:.*}", places as usize).parse().unwrap_or(float).into(),
        _ => ((float * scale).round_ties_even() / scale).into(),
    })
}
