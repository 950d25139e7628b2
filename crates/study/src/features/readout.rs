//! A readout's text, cut into lines and into pieces.

use std::ops::Range;

use crate::FeatureReadout;

impl FeatureReadout {
    pub(super) fn is_finite(&self) -> bool {
        let values = self.features.entries().iter().map(|(_, value)| value);
        values.chain(&self.reconstruction).all(|value| value.is_finite())
            && self.fit.mean.iter().all(|value| value.is_finite())
    }

    /// The bytes of each line of the text that has tokens, and which tokens those are.
    pub(crate) fn lines(&self) -> Vec<(usize, Range<usize>, Range<usize>)> {
        let (mut lines, mut start) = (Vec::new(), 0);
        for (number, line) in self.text.split_inclusive('\n').enumerate() {
            let bytes = start..start + line.len();
            let [first, end] =
                [bytes.start, bytes.end].map(|byte| self.spans.partition_point(|span| span.start < byte));
            start = bytes.end;
            lines.extend((first < end).then_some((number, bytes, first..end)));
        }
        lines
    }

    /// Some bytes of the text, with a feature's values.
    pub fn pieces(&self, feature: u32, bytes: Range<usize>) -> Vec<(String, f32)> {
        let (mut pieces, mut done) = (Vec::<(String, f32)>::new(), bytes.start);
        let text = |range: Range<usize>| self.text.get(range).unwrap_or_default().to_owned();
        for (token, span) in self.spans.iter().enumerate().filter(|(_, span)| bytes.contains(&span.start)) {
            let (value, end) = (self.features.get(token, feature), span.end.min(bytes.end));
            match pieces.last_mut() {
                Some(last) if span.start < done => {
                    *last = (last.0.clone() + &text(done..end.max(done)), last.1.max(value))
                }
                _ => pieces.extend([(text(done..span.start), 0.0), (text(span.start..end), value)]),
            }
            done = done.max(end);
        }
        pieces.push((text(done..bytes.end), 0.0));
        pieces.retain(|(text, _)| !text.is_empty());
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_that_share_a_character_are_one_piece() {
        let features = [1.0, 3.0, 2.0, 4.0].map(|value| [(7, value)]).into_iter().collect();
        let readout = FeatureReadout {
            text: "a青苗\nbc".into(),
            spans: vec![1..4, 1..7, 4..7, 9..10],
            features,
            ..Default::default()
        };
        assert_eq!(readout.lines(), [(0, 0..8, 0..3), (1, 8..10, 3..4)]);
        assert_eq!(readout.pieces(7, 0..8), [("a".into(), 0.0), ("青苗".into(), 3.0), ("\n".into(), 0.0)]);
    }
}
