//! Where a passage stands in its work: by offsets, or by quotation.

use std::ops::Range;

use crate::cell::{Hash, bounds, known};
use crate::{Error, Mismatch, Place};

/// How much of a quotation a message shows.
const SHOWN: usize = 30;

/// What a row says of its passage besides the text. The default leaves all to the quotation.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pointer {
    /// In characters of the work.
    pub offsets: Option<[usize; 2]>,
    repairs: Vec<Repair>,
    pub hash: Option<Hash>,
}

/// `from-to=text`: the work's characters `from..to` should read `text`.
#[derive(Debug, Clone)]
struct Repair {
    from: usize,
    to: usize,
    text: String,
}

impl Pointer {
    pub(crate) const COLUMNS: [&str; 4] = ["start", "end", "emend", "sha256"];

    pub(crate) fn read(at: &Place, [start, end, emend, hash]: [Option<String>; 4]) -> Result<Self, Error> {
        let repair = |value: &str| {
            let wanted = "a repair such as 12-14=text";
            Repair::parse(value).ok_or_else(|| Error::Cell {
                at: at.clone(),
                column: "emend",
                value: value.into(),
                wanted,
            })
        };
        let emend = known(emend).unwrap_or_default();
        let mut repairs = emend.split_whitespace().map(repair).collect::<Result<Vec<_>, _>>()?;
        repairs.sort_by_key(|repair| (repair.from, repair.to));
        Ok(Self {
            offsets: bounds(at, ["start", "end"], [start, end])?,
            repairs,
            hash: Hash::read(at, hash)?,
        })
    }

    /// The work's text before the passage, and the passage as the work has it, repaired.
    /// With offsets, the quotation may be empty.
    pub(crate) fn resolve<'a>(&self, work: &'a str, quotation: &str) -> Result<(&'a str, String), Mismatch> {
        let span = match self.offsets {
            Some([start, end]) => at_offsets(work, start, end)?,
            None => quoted(work, quotation)?,
        };
        let (before, found) = (&work[..span.start], &work[span]);
        let text = self.repair(before.chars().count(), found)?;
        if !quotation.is_empty() && ![found, &text].iter().any(|text| squeeze(text) == squeeze(quotation)) {
            return Err(Mismatch::OtherText { found: found.chars().take(SHOWN).collect() });
        }
        self.hash.iter().try_for_each(|hash| hash.check(&text))?;
        Ok((before, text))
    }

    fn repair(&self, start: usize, passage: &str) -> Result<String, Mismatch> {
        let characters: Vec<char> = passage.chars().collect();
        let (mut text, mut done, end) = (String::new(), start, start + characters.len());
        for &Repair { from, to, text: ref repaired } in &self.repairs {
            if from < done || to > end {
                return Err(Mismatch::Repair { from, to, start, end });
            }
            text.extend(&characters[done - start..from - start]);
            text.push_str(repaired);
            done = to;
        }
        text.extend(&characters[done - start..]);
        Ok(text)
    }
}

impl Repair {
    fn parse(value: &str) -> Option<Self> {
        let (range, text) = value.split_once('=')?;
        let (from, to) = range.split_once(['-', '–'])?;
        let (from, to) = (from.parse().ok()?, to.parse().ok()?);
        (from <= to).then(|| Self { from, to, text: text.to_owned() })
    }
}

fn at_offsets(work: &str, start: usize, end: usize) -> Result<Range<usize>, Mismatch> {
    let byte = |offset| work.char_indices().map(|(byte, _)| byte).chain([work.len()]).nth(offset);
    match (byte(start), byte(end)) {
        (Some(first), Some(last)) if first < last => Ok(first..last),
        _ => Err(Mismatch::Offsets { start, end, length: work.chars().count() }),
    }
}

/// The one place where the work has the quotation, white space aside.
fn quoted(work: &str, quotation: &str) -> Result<Range<usize>, Mismatch> {
    let (text, wanted) = (squeeze(work), squeeze(quotation));
    let Some(first) = text.find(&wanted) else {
        let starts: Vec<usize> = wanted.char_indices().map(|(byte, _)| byte).collect();
        let matched = starts.partition_point(|&byte| text.contains(&wanted[..byte])).saturating_sub(1);
        let rest = quotation.char_indices().filter(|(_, c)| !c.is_whitespace()).nth(matched);
        let from = quotation[rest.map_or(0, |(byte, _)| byte)..].chars().take(SHOWN).collect();
        return Err(Mismatch::Absent { from });
    };
    // `matches` alone would miss a second occurrence that overlaps the first.
    if text.rfind(&wanted) != Some(first) {
        return Err(Mismatch::Ambiguous { count: text.matches(&wanted).count().max(2) });
    }
    let visible = work.char_indices().filter(|(_, c)| !c.is_whitespace());
    let mut own = visible.skip(text[..first].chars().count()).take(wanted.chars().count()).peekable();
    let start = own.peek().map_or(0, |(byte, _)| *byte);
    Ok(start..own.last().map_or(start, |(byte, c)| byte + c.len_utf8()))
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}
