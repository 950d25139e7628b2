//! Reading what a model wrote. A doubtful reply is a failure, since asking again is cheaper than a wrong vote.

use dissensus_corpus::Choice;

use crate::Failure;

const LABELS: [&str; 6] = ["answer", "verdict", "category", "答案", "回答", "类别"];
/// A passage with this many letters is not part of its translation by chance.
const DISTINCTIVE: usize = 20;

/// The answer must fill the first line, and no other may be named after it.
pub(crate) fn choice<T: Choice>(reply: &str) -> Result<T, Failure> {
    let reply = spoken(reply)?.to_lowercase();
    let (first, rest) = reply.split_once('\n').unwrap_or((&reply, ""));
    let first = match first.split_once([':', '：']) {
        Some((label, answer)) if LABELS.contains(&label.trim_matches(['*', ' '])) => answer,
        _ => first,
    };
    let is_named = |other: &T| other.spellings()[..2].iter().any(|word| rest.contains(word));
    T::parse(first)
        .filter(|answer| !T::ALL.iter().any(|other| other != answer && is_named(other)))
        .ok_or(Failure::Unparseable)
}

pub(crate) fn translation(original: &str, reply: &str) -> Result<String, Failure> {
    let reply = spoken(reply)?;
    let text =
        reply.trim_start_matches("<passage>").trim_end_matches("</passage>").trim().replace("&lt;", "<");
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let (old, new) = (letters(original), letters(&text));
    let within = |part: &str, whole: &str| part.chars().count() >= DISTINCTIVE && whole.contains(part);
    if new.is_empty() {
        Err(Failure::Empty)
    } else if new == old || within(&old, &new) || within(&new, &old) {
        Err(Failure::Unchanged)
    } else {
        Ok(text)
    }
}

/// The reply without the thinking that some servers leave before it.
fn spoken(reply: &str) -> Result<&str, Failure> {
    match reply.split_once("</think>").map_or(reply, |(_, after)| after).trim() {
        "" => Err(Failure::Empty),
        unfinished if unfinished.starts_with("<think>") => Err(Failure::CutOff),
        spoken => Ok(spoken),
    }
}

#[cfg(test)]
mod tests {
    use dissensus_corpus::Verdict;

    use super::*;

    #[test]
    fn only_a_plain_answer_is_a_vote() {
        for reply in
            ["same", " **Same.**\n", "Answer: SAME", "<think>different?</think>\nsame", "答案：相同。"]
        {
            assert_eq!(choice(reply), Ok(Verdict::Same), "{reply}");
        }
        assert_eq!(choice("Different\n\nOne wants milk."), Ok(Verdict::Different));
        let doubtful =
            ["not the same", "不相同", "same?", "same or different", "Same\nNo, different.", "yes"];
        for reply in doubtful.into_iter().chain(["Not: same", "failed", "Sameness"]) {
            assert_eq!(choice::<Verdict>(reply), Err(Failure::Unparseable), "{reply}");
        }
        assert_eq!(choice::<Verdict>("<think>same"), Err(Failure::CutOff));
    }

    #[test]
    fn a_copy_is_no_translation() {
        let original = "Milk softens the bitter leaf, and cools the cup.";
        for reply in [&original.to_uppercase(), &format!("Here it is: {original}"), &original[..30]] {
            assert_eq!(translation(original, reply), Err(Failure::Unchanged), "{reply}");
        }
        assert_eq!(translation(original, "<passage> … </passage>"), Err(Failure::Empty));
        assert_eq!(translation("No.", "<passage>\nNo, 1 &lt; 2.\n</passage>").unwrap(), "No, 1 < 2.");
    }
}
