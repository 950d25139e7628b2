//! Between words as people type them and single tokens.

use dissensus_model::{Model, Tokenizer};

use crate::Error;

const WORDS_SHOWN: usize = 5;

/// The single tokens that spell a word: first as it stands inside a sentence, after a space, and then
/// bare. `id:N` names a token by its number.
pub fn tokens_for_word(model: &Model, word: &str) -> Result<Vec<u32>, Error> {
    if let Some(id) = word.strip_prefix("id:").and_then(|id| id.parse().ok()) {
        model.config().check_tokens(&[id])?;
        return Ok(vec![id]);
    }
    let tokenizer = model.tokenizer()?;
    // Scripts without spaces put none before a word.
    let is_spaced = word.starts_with(|c: char| c.is_alphanumeric() && c < '\u{0e00}');
    let forms = [is_spaced.then(|| format!(" {word}")), Some(word.to_owned())];
    match single_tokens(tokenizer, forms.into_iter().flatten())? {
        found if found.is_empty() => {
            let tokens = tokenizer.encode_continuation(word)?;
            Err(Error::NotOneToken { word: word.to_owned(), tokens })
        }
        found => Ok(found),
    }
}

/// Every single token that spells one of these words, in any usual case, with or without a space before it.
pub fn spellings(tokenizer: &Tokenizer, words: &[String]) -> Result<Vec<u32>, Error> {
    let cases = words.iter().map(|word| word.trim()).flat_map(|word| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        [
            word.to_owned(),
            word.to_lowercase(),
            word.to_uppercase(),
            first.to_uppercase() + &rest.to_lowercase(),
        ]
    });
    single_tokens(tokenizer, cases.flat_map(|case| [format!(" {case}"), case]))
}

/// The few tokens with the highest `scores`. Part of a character tells a reader nothing, and is passed over.
pub(super) fn likeliest_words<'a>(
    tokenizer: &Tokenizer,
    scores: impl Iterator<Item = &'a f32>,
) -> Vec<String> {
    let mut words: Vec<(u32, &f32)> = (0..).zip(scores).collect();
    words.sort_by(|a, b| b.1.total_cmp(a.1));
    let texts = words.iter().filter_map(|&(id, _)| tokenizer.decode(&[id]).ok());
    texts
        .filter(|text| !text.is_empty() && !text.contains(char::REPLACEMENT_CHARACTER))
        .take(WORDS_SHOWN)
        .collect()
}

pub(super) fn single_tokens(
    tokenizer: &Tokenizer,
    forms: impl Iterator<Item = String>,
) -> Result<Vec<u32>, Error> {
    let mut tokens = Vec::new();
    for form in forms {
        let new = tokenizer.single_token(&form)?.filter(|token| !tokens.contains(token));
        tokens.extend(new);
    }
    Ok(tokens)
}
