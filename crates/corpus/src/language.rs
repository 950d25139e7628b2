use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use crate::Corpus;

/// A language that a study's prompts come in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    /// Written `en` in settings.
    #[serde(rename = "en", alias = "english", alias = "English")]
    English,
    /// Written `zh` in settings.
    #[serde(rename = "zh", alias = "chinese", alias = "Chinese")]
    Chinese,
}

impl Language {
    /// Chinese if most of the texts' words are Chinese characters, and else English.
    pub fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let is_han = |c: char| matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}');
        let words = texts.into_iter().flat_map(str::unicode_words);
        let lead: i64 = words.map(|word| if word.starts_with(is_han) { 1 } else { -1 }).sum();
        if lead > 0 { Self::Chinese } else { Self::English }
    }
}

impl Corpus {
    /// The language [of](Language::of) its passages.
    pub fn language(&self) -> Language {
        Language::of(self.passages.iter().map(|passage| passage.text.as_str()))
    }
}
