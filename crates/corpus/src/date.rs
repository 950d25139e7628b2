//! The year and the month in a date as people type it.

use crate::label;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Words that leave the year as it is. Any other may name a reign or another calendar.
const NEUTRAL: [&str; 26] = [
    "c", "ca", "circa", "about", "around", "approx", "early", "mid", "late", "spring", "summer", "autumn",
    "fall", "winter", "of", "to", "or", "s", "t", "年", "月", "日", "约", "約", "至", "到",
];
const SPELLINGS: [(&str, &str); 9] = [
    ("b.c.e", "bc"),
    ("b.c", "bc"),
    ("a.d", "ad"),
    ("c.e", "ad"),
    ("公元前", " bc "),
    ("公元", " ad "),
    ("前后", " "),
    ("左右", " "),
    ("−", "-"),
];

/// Whether a date says that it is not known.
pub(crate) fn is_unknown(date: &str) -> bool {
    let letters: String = label::fold(date).chars().filter(|c| c.is_alphanumeric()).collect();
    ["", "nd", "sd", "undated", "unknown", "不详", "不詳"].contains(&letters.as_str())
}

/// The first year that a date names, negative if BC.
pub(crate) fn year(date: &str) -> Option<i32> {
    let date = SPELLINGS.iter().fold(label::fold(date), |date, (from, to)| date.replace(from, to));
    // What follows a colon is a time of day.
    let date = date.split(':').next()?;
    let date = date.strip_prefix('前').map_or_else(|| date.to_owned(), |rest| format!("bc {rest}"));
    let mut before_christ =
        date.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let (mut era, mut month, mut ordinal) = (before_christ, false, false);
    for word in words(&date) {
        match word {
            "bc" | "bce" => (era, before_christ) = (true, true),
            "ad" | "ce" => era = true,
            "st" | "nd" | "rd" | "th" => ordinal = true,
            _ if word.len() >= 3 && MONTHS.iter().any(|name| name.starts_with(word)) => month = true,
            _ if NEUTRAL.contains(&word) => {}
            _ => return None,
        }
    }
    let numbers: Vec<&str> =
        date.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
    // An ordinal without a month counts centuries, and five digits are a spreadsheet's count of days.
    if ordinal && !month || numbers.iter().any(|number| number.len() > 4) {
        return None;
    }
    let digits = match numbers.iter().position(|number| number.len() >= 3) {
        // 1,069 is not the year 69.
        Some(1) if numbers[1].len() == 3 && !month => return None,
        Some(at) => numbers[at],
        None if era && month => numbers.last()?,
        None if era && numbers.len() <= 2 => numbers.first()?,
        None => return None,
    };
    digits.parse().ok().map(|year: i32| if before_christ { -year } else { year })
}

/// The month from 1, where it is spelt out, follows the year, or is the only number that can be it.
pub(crate) fn month(date: &str) -> Option<u8> {
    let date = label::fold(date);
    let named = |word: &str| MONTHS.iter().position(|name| word.len() >= 3 && name.starts_with(word));
    if let Some(month) = words(&date).find_map(named) {
        return Some(month as u8 + 1);
    }
    let numbers = date.split(|c: char| !c.is_ascii_digit()).filter_map(|run| run.parse::<u16>().ok());
    let month = match numbers.take(3).collect::<Vec<_>>()[..] {
        [(100..), month, ..] | [month, (100..)] | [13..=31, month, _] | [month, 13..=31, _] => month,
        [month, day, _] if month == day => month,
        _ => return None,
    };
    (1..=12).contains(&month).then_some(month as u8)
}

/// Runs of ASCII letters, and every other letter on its own.
fn words(date: &str) -> impl Iterator<Item = &str> {
    let ascii = date.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    ascii.chain(date.matches(|c: char| c.is_alphanumeric() && !c.is_ascii()))
}
