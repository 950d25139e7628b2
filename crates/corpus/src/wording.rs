//! How far apart two passages are on their surface.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::hash::Hash;

use unicode_segmentation::UnicodeSegmentation;

/// The character, word and word-pair counts of some texts. Letter case is ignored, and in Chinese
/// a character is a word.
#[derive(Debug)]
pub struct Wording {
    texts: Vec<Counted>,
}

/// Two texts' differences in wording and length. Distances are cosine distances of counts, from 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WordingGap {
    /// Between their counts of characters, white space aside.
    pub characters: f64,
    /// Between their counts of words.
    pub words: f64,
    /// The same with each word counted once.
    pub words_once: f64,
    /// The same with each word weighted by its rarity among all the texts (tf-idf).
    pub rare_words: f64,
    /// Between their counts of adjacent words.
    pub word_pairs: f64,
    /// The absolute difference of the logarithms of their lengths in characters.
    pub length_gap: f64,
    /// The mean of those logarithms. Means over short passages are noisier, and so further apart.
    pub length_mean: f64,
}

#[derive(Debug)]
struct Counted {
    characters: Counts,
    words: Counts,
    words_once: Counts,
    rare_words: Counts,
    word_pairs: Counts,
    log_length: f64,
}

/// Sorted by item, and scaled to unit length.
#[derive(Debug)]
struct Counts(Vec<(usize, f64)>);

impl Wording {
    /// Counts each text.
    pub fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut words_seen, mut pairs_seen) = (HashMap::new(), HashMap::new());
        let texts: Vec<&str> = texts.into_iter().collect();
        let mut number_words = |text: &&str| -> Vec<usize> {
            text.unicode_words().map(|word| number(&mut words_seen, word.to_lowercase())).collect()
        };
        let words: Vec<Vec<usize>> = texts.iter().map(&mut number_words).collect();
        let mut holders = vec![0.0; words_seen.len()];
        words
            .iter()
            .flat_map(|words| tally(words.iter().copied()))
            .for_each(|(word, _)| holders[word] += 1.0);
        let rarity = |word: usize| ((texts.len() + 1) as f64 / holders[word]).ln();

        let count = |(text, words): (&&str, &Vec<usize>)| {
            let characters = text.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase);
            let counts = tally(words.iter().copied());
            Counted {
                characters: Counts::of(tally(characters.map(|c| c as usize))),
                words_once: Counts::of(counts.iter().map(|&(word, _)| (word, 1.0)).collect()),
                rare_words: Counts::of(
                    counts.iter().map(|&(word, count)| (word, count * rarity(word))).collect(),
                ),
                words: Counts::of(counts),
                word_pairs: Counts::of(tally(
                    words.windows(2).map(|pair| number(&mut pairs_seen, (pair[0], pair[1]))),
                )),
                log_length: (text.chars().count().max(1) as f64).ln(),
            }
        };
        Self { texts: texts.iter().zip(&words).map(count).collect() }
    }

    /// The gap between two of the texts.
    ///
    /// # Panics
    /// If either is not an index of the texts counted.
    pub fn gap(&self, texts: [usize; 2]) -> WordingGap {
        let [a, b] = texts.map(|index| &self.texts[index]);
        WordingGap {
            characters: a.characters.distance(&b.characters),
            words: a.words.distance(&b.words),
            words_once: a.words_once.distance(&b.words_once),
            rare_words: a.rare_words.distance(&b.rare_words),
            word_pairs: a.word_pairs.distance(&b.word_pairs),
            length_gap: (a.log_length - b.log_length).abs(),
            length_mean: (a.log_length + b.log_length) / 2.0,
        }
    }
}

fn number<T: Hash + Eq>(seen: &mut HashMap<T, usize>, item: T) -> usize {
    let next = seen.len();
    *seen.entry(item).or_insert(next)
}

/// Each distinct item with its count, in order.
fn tally(items: impl Iterator<Item = usize>) -> Vec<(usize, f64)> {
    let mut items: Vec<usize> = items.collect();
    items.sort_unstable();
    items.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).collect()
}

impl Counts {
    fn of(counts: Vec<(usize, f64)>) -> Self {
        let norm = counts.iter().map(|(_, count)| count * count).sum::<f64>().sqrt();
        Self(counts.into_iter().map(|(item, count)| (item, count / norm)).collect())
    }

    fn distance(&self, other: &Self) -> f64 {
        let (mut i, mut j, mut cosine) = (0, 0, 0.0);
        while let (Some(a), Some(b)) = (self.0.get(i), other.0.get(j)) {
            let order = a.0.cmp(&b.0);
            if order == Ordering::Equal {
                cosine += a.1 * b.1;
            }
            i += usize::from(order != Ordering::Greater);
            j += usize::from(order != Ordering::Less);
        }
        (1.0 - cosine).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distances_match_a_worked_example() {
        let gap = Wording::of(["We should not", "we should, we should"]).gap([0, 1]);
        assert!((gap.words - (1.0 - 4.0 / (3.0_f64 * 8.0).sqrt())).abs() < 1e-12);
        assert!((gap.words_once - (1.0 - 2.0 / 6.0_f64.sqrt())).abs() < 1e-12);
        let (common, rare) = (1.5_f64.ln(), 3.0_f64.ln());
        assert!((gap.rare_words - (1.0 - 1.0 / (1.0 + (rare / common).powi(2) / 2.0).sqrt())).abs() < 1e-12);
        assert!((gap.word_pairs - (1.0 - 2.0 / (2.0_f64 * 5.0).sqrt())).abs() < 1e-12);
        assert!((gap.length_gap - (20.0_f64 / 13.0).ln()).abs() < 1e-12);
    }

    #[test]
    fn a_chinese_character_is_a_word() {
        let gap = Wording::of(["青苗法。", "青苗钱"]).gap([0, 1]);
        assert!((gap.words - 1.0 / 3.0).abs() < 1e-12);
        assert!((gap.word_pairs - 0.5).abs() < 1e-12);
    }
}
