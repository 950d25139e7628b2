//! Hiding names.

use std::collections::{BTreeMap, HashMap};

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Replaces names, in any letter case, and counts how often.
pub(crate) struct Mask {
    /// A trie of the folded names: from a node and a character to the next node. The root is 0.
    edges: HashMap<(usize, char), usize>,
    /// By the node where it ends, each name as it was first spelled.
    names: HashMap<usize, String>,
    placeholder: &'static str,
    pub counts: BTreeMap<String, usize>,
}

impl Mask {
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a String>, placeholder: &'static str) -> Self {
        let (mut edges, mut ends) = (HashMap::new(), HashMap::new());
        for name in names.filter(|name| !name.trim().is_empty()) {
            let name: String = name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect();
            let end = name.chars().fold(0, |node, c| {
                let new = edges.len() + 1;
                *edges.entry((node, fold(c))).or_insert(new)
            });
            ends.entry(end).or_insert(name);
        }
        let counts = ends.values().map(|name| (name.clone(), 0)).collect();
        Self { edges, names: ends, placeholder, counts }
    }

    pub(crate) fn apply(&mut self, text: &str) -> String {
        let text: Vec<char> = text.nfc().collect();
        let (mut masked, mut hidden_to) = (String::new(), 0);
        for (at, &c) in text.iter().enumerate() {
            match self.longest_name(&text, at) {
                // A name that overlaps the one before it goes under the same placeholder.
                Some((name, end)) if end > hidden_to => {
                    masked += if at < hidden_to { "" } else { self.placeholder };
                    *self.counts.entry(name).or_default() += 1;
                    hidden_to = end;
                }
                _ => masked.extend((at >= hidden_to).then_some(c)),
            }
        }
        masked
    }

    /// The longest name that starts at `start`, and its end. A space in it stands for any run of white space.
    fn longest_name(&self, text: &[char], start: usize) -> Option<(String, usize)> {
        let splits_a_word =
            |at: usize| at > 0 && at < text.len() && in_word(text[at - 1]) && in_word(text[at]);
        if splits_a_word(start) {
            return None;
        }
        let (mut node, mut end, mut longest) = (0, start, None);
        while let Some(&next) = text.get(end).and_then(|&c| self.edges.get(&(node, fold(c)))) {
            node = next;
            end += text[end..].iter().take_while(|c| c.is_whitespace()).count().max(1);
            if let Some(name) = self.names.get(&node).filter(|_| !splits_a_word(end)) {
                longest = Some((name.clone(), end));
            }
        }
        longest
    }
}

fn fold(c: char) -> char {
    match c {
        '’' => '\'',
        'ς' => 'σ',
        _ if c.is_whitespace() => ' ',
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

    #[test]
    fn many_names_that_start_alike_are_not_tried_one_by_one() {
        let names: Vec<String> = (0..100_000).map(|n| format!("user{n}")).collect();
        let mut mask = Mask::new(names.iter(), "[name]");
        assert!(names.iter().all(|name| mask.apply(&format!("{name} uses us")) == "[name] uses us"));
        assert!(mask.counts.values().all(|&count| count == 1));
    }
}
