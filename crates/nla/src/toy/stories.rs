//! Generated stories of who moved what where, and what is true at each of their tokens.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

/// The facts that a description states, in its order.
pub(super) const FACTS: [&str; 5] = ["part", "person", "object", "place", "token"];
const PARTS: [&str; 4] = [" story", " question", " thinking", " answer"];
/// Invented characters, objects and places. The first of each stands for none so far.
const THINGS: [[&str; 9]; 3] = [
    [" nobody", " Mara", " Omar", " Rosa", " Theo", " Lena", " Ivan", " Nia", " Hugo"],
    [" nothing", " key", " coin", " cup", " map", " ring", " book", " lamp", " pen"],
    [" nowhere", " drawer", " pocket", " basket", " box", " garden", " kitchen", " attic", " car"],
];
const WORDS: [&str; 22] = [
    "Story",
    ":",
    " puts",
    " moves",
    " put",
    " moved",
    " the",
    " The",
    " in",
    " to",
    ".",
    " Where",
    " is",
    "?",
    "In",
    ",",
    " latest",
    " are",
    " and",
    " token",
    "user",
    "assistant",
];
pub(super) const CONTROLS: [&str; 4] = ["<|im_start|>", "<|im_end|>", "<think>", "</think>"];
/// What a description calls the tokens that are no words.
const CALLED: [(&str, &str); 11] = [
    ("Story", " opening"),
    (":", " colon"),
    (".", " stop"),
    ("?", " query"),
    ("\n", " break"),
    ("user", " asker"),
    ("assistant", " replier"),
    (CONTROLS[0], " turn"),
    (CONTROLS[1], " end"),
    (CONTROLS[2], " think"),
    (CONTROLS[3], " thought"),
];

pub(super) fn lexicon() -> impl Iterator<Item = &'static str> {
    WORDS
        .into_iter()
        .chain(PARTS)
        .chain(THINGS.into_iter().flatten())
        .chain(CALLED.map(|called| called.1))
        .chain(["\n"])
}

/// A conversation, token by token, with the [`FACTS`] at each.
pub(super) struct Story {
    pub tokens: Vec<(&'static str, [&'static str; 5])>,
    /// The tokens before the reply.
    pub prompt: usize,
    /// The place that the answer names.
    pub answer: &'static str,
}

impl Story {
    pub(super) fn new(random: &mut ChaCha8Rng) -> Self {
        let objects = [(); 2].map(|()| THINGS[1][random.random_range(1..9)]);
        let event = |_| {
            [
                THINGS[0][random.random_range(1..9)],
                objects[random.random_range(0..2)],
                THINGS[2][random.random_range(1..9)],
            ]
        };
        let events: Vec<[&str; 3]> = (0..3).map(event).collect();
        let asked = events[random.random_range(0..3)][1];
        let sentence = |at: usize, verbs: [&'static str; 2]| {
            let ([person, object, place], is_move) =
                (events[at], events[..at].iter().any(|earlier| earlier[1] == events[at][1]));
            [
                person,
                verbs[usize::from(is_move)],
                " the",
                object,
                if is_move { " to" } else { " in" },
                " the",
                place,
                ".",
            ]
        };
        let relevant = || (0..events.len()).filter(|&at| events[at][1] == asked);
        let answer = relevant().next_back().map_or("", |at| events[at][2]);

        let mut story = Self { tokens: Vec::new(), prompt: 0, answer };
        story.say(
            0,
            [CONTROLS[0], "user", "\n", "Story", ":"]
                .into_iter()
                .chain((0..events.len()).flat_map(|at| sentence(at, [" puts", " moves"]))),
        );
        story.say(1, [" Where", " is", " the", asked, "?", CONTROLS[1], CONTROLS[0], "assistant", "\n"]);
        story.prompt = story.tokens.len();
        story.say(
            2,
            [CONTROLS[2]].into_iter().chain(relevant().flat_map(|at| sentence(at, [" put", " moved"]))),
        );
        story.say(3, [CONTROLS[3], " The", asked, " is", " in", " the", answer, ".", CONTROLS[1]]);
        story
    }

    fn say(&mut self, part: usize, words: impl IntoIterator<Item = &'static str>) {
        for word in words {
            let mut facts =
                self.tokens.last().map_or(["", THINGS[0][0], THINGS[1][0], THINGS[2][0], ""], |last| last.1);
            (facts[0], facts[4]) =
                (PARTS[part], CALLED.iter().find(|called| called.0 == word).map_or(word, |called| called.1));
            if let Some(kind) = THINGS.iter().position(|things| things.contains(&word)) {
                facts[1 + kind] = word;
            }
            self.tokens.push((word, facts));
        }
    }
}

const FRAME: [&str; 6] = ["In the", ", the latest are", ",", " and", ". The token is", "."];

/// The teacher's text.
pub(super) fn describe(facts: [&str; 5]) -> String {
    FRAME.iter().zip(facts.into_iter().chain([""])).flat_map(|(frame, fact)| [*frame, fact]).collect()
}

/// What a description says for each fact, as far as it keeps to the teacher's frame.
pub(super) fn stated(text: &str) -> Vec<&str> {
    let mut rest = text.strip_prefix(FRAME[0]).unwrap_or_default();
    let next = |frame: &&str| rest.split_once(frame).map(|(fact, after)| (rest = after, fact).1);
    FRAME[1..].iter().map_while(next).collect()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn the_teacher_s_facts_are_read_back_and_the_answer_is_the_last_move() {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for story in (0..50).map(|_| Story::new(&mut random)) {
            assert!(story.tokens.iter().all(|(_, facts)| stated(&describe(*facts)) == facts));
            let words: Vec<&str> = story.tokens[..story.prompt].iter().map(|token| token.0).collect();
            let last_move =
                words[..words.len() - 9].iter().rposition(|&word| word == words[words.len() - 6]).unwrap();
            assert_eq!(words[last_move + 3], story.answer);
        }
    }
}
