//! Hiding names.

use std::collections::{BTreeMap, HashMap};

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Replaces names, in any letter case, and counts how often.
pub(crate) struct Mask {
    /// Each name with its folded characters, under the first of them and longest first.
    names: HashMap<char, Vec<(String, Vec<char>)>>,
    placeholder: &'static str,
    pub counts: BTreeMap<String, usize>,
}

impl Mask {
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a String>, placeholder: &'static str) -> Self {
        let mut mask = Self { names: HashMap::new(), placeholder, counts: BTreeMap::new() };
        for name in names {
            let name: String = name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect();
            let folded: Vec<char> = name.chars().map(fold).collect();
            let Some(&first) = folded.first() else { continue };
            let alike = mask.names.entry(first).or_default();
            if alike.iter().all(|(_, known)| *known != folded) {
                mask.counts.insert(name.clone(), 0);
                alike.insert(alike.partition_point(|(_, known)| known.len() > folded.len()), (name, folded));
            }
        }
        mask
    }

    pub(crate) fn apply(&mut self, text: &str) -> String {
        let text: Vec<char> = text.nfc().collect();
        let (mut masked, mut hidden_to) = (String::new(), 0);
        for (at, &c) in text.iter().enumerate() {
            let mut names = self.names.get(&fold(c)).into_iter().flatten();
            match names.find_map(|(name, folded)| Some((name, end_of(folded, &text, at)?))) {
                // A name that overlaps the one before it goes under the same placeholder.
                Some((name, end)) if end > hidden_to => {
                    masked += if at < hidden_to { "" } else { self.placeholder };
                    *self.counts.entry(name.clone()).or_default() += 1;
                    hidden_to = end;
                }
                _ => masked.extend((at >= hidden_to).then_some(c)),
            }
        }
        masked
    }
}

/// Where the name ends, if it starts at `start`. A space in it stands for any run of white space.
fn end_of(name: &[char], text: &[char], start: usize) -> Option<usize> {
    let mut end = start;
    for &wanted in name {
        end += match wanted {
            ' ' => {
                Some(text[end..].iter().take_while(|c| c.is_whitespace()).count()).filter(|&run| run > 0)?
            }
            _ => (fold(*text.get(end)?) == wanted).then_some(1)?,
        };
    }
    let splits_a_word = |at: usize| at > 0 && at < text.len() && in_word(text[at - 1]) && in_word(text[at]);
    (!splits_a_word(start) && !splits_a_word(end)).then_some(end)
}

fn fold(c: char) -> char {
    match c {
        '’' => '\'',
        'ς' => 'σ',
        _ => c.to_lowercase().next().unwrap_or(c),
    }
}

/// Whether this is a letter of a script that puts spaces around names. Thai, Lao, Tibetan, Burmese,
/// Khmer, Chinese and Japanese do not, and Korean joins particles to them.
fn in_word(c: char) -> bool {
    let unspaced = matches!(c,
        '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}');
    (c.is_alphanumeric() || is_combining_mark(c)) && !unspaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_hidden_whole_and_nothing_else_is() {
        let names =
            ["Su", "Su Shi", "Shi Jie", "轼", "臣轼", "Zoe\u{308}", "O'Neil", "name", " "].map(String::from);
        let mut mask = Mask::new(names.iter(), "[name]");
        for (text, masked) in [
            ("SU\n shi's view, and Su's", "[name]'s view, and [name]'s"),
            ("Such issues suit Tsu", "Such issues suit Tsu"),
            ("Su Shine", "[name] Shine"),
            ("Su Shi Jie wrote", "[name] wrote"),
            ("臣轼言：轼闻Su之说", "[name]言：[name]闻[name]之说"),
            ("ZOË and o’neil", "[name] and [name]"),
        ] {
            assert_eq!(mask.apply(text), masked);
        }
        assert_eq!(["臣轼", "轼", "name"].map(|name| mask.counts[name]), [1, 1, 0]);
    }
}
