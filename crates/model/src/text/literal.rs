//! Keeps users' text from turning into control tokens.
//!
//! A mark is put inside each control token's spelling. It survives the chat template, and the text
//! is then tokenised in pieces cut at the marks, so the spelling is never seen whole. Text without
//! such spellings gets no mark, and is tokenised exactly as the tokenizer would.

pub(super) struct Breaks {
    mark: char,
}

impl Breaks {
    /// Chooses a mark that none of `texts` holds.
    pub(super) fn new<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let private = '\u{f0000}'..=char::MAX;
        let used: std::collections::HashSet<char> =
            texts.into_iter().flat_map(str::chars).filter(|c| private.contains(c)).collect();
        Self { mark: private.rev().find(|c| !used.contains(c)).unwrap_or('\u{fdd0}') }
    }

    pub(super) fn mark(&self, text: &str, controls: &[String]) -> String {
        let mut text = text.to_owned();
        for control in controls {
            // Again and again, since one occurrence can overlap the next.
            while let Some((second, _)) = control.char_indices().nth(1).filter(|_| text.contains(control)) {
                text = text
                    .replace(control, &format!("{}{}{}", &control[..second], self.mark, &control[second..]));
            }
        }
        text
    }

    pub(super) fn split<'t>(&self, marked: &'t str) -> Vec<&'t str> {
        marked.split(self.mark).collect()
    }
}
