use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use crate::Corpus;

/// A language that a study's prompts come in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Language {
    #[serde(rename = "en", alias = "english", alias = "English")]
    English,
    #[serde(rename = "zh", alias = "chinese", alias = "Chinese")]
    Chinese,
}

impl Corpus {
    /// Chinese if most of the passages' words are Chinese characters, and else English.
    pub fn language(&self) -> Language {
        let is_han = |c: char| matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}');
        let words = self.passages.iter().flat_map(|passage| passage.text.unicode_words());
        let lead: i64 = words.map(|word| if word.starts_with(is_han) { 1 } else { -1 }).sum();
        if lead > 0 { Language::Chinese } else { Language::English }
    }
}
