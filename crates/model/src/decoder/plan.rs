//! Arranges a batch's attention: for a fused kernel where one serves, and else as a few rectangular calls.
//!
//! Each prompt's new rows are a span of queries over that prompt's path of keys. For rectangles, spans of like size are
//! stacked and padded.

use std::cell::OnceCell;

use dissensus_tensor::{PackedAttention, indices};
use tch::{Device, Tensor};

use crate::Error;
use crate::packing::Packing;

/// Long prompts are cut into spans of this many queries, which skips most of the masked half.
const MAX_SPAN: usize = 256;
/// The most keys gathered for one call, unless a single span has more.
const MAX_KEYS: usize = 16_384;

pub(super) struct Plan {
    pub packed: PackedAttention,
    heads: [usize; 2],
    rectangles: OnceCell<Rectangles>,
}

pub(super) struct Rectangles {
    pub stacks: Vec<Stack>,
    /// Picks each query's result for each key-value head from the stacks' results laid end to end.
    pub results: Tensor,
}

/// Spans padded to one size. A padded query repeats a real one, and a padded key lies in the future.
pub(super) struct Stack {
    pub spans: i64,
    /// Into queries laid out as `[rows × kv heads, …]`, in the order `[span, kv head, query]`.
    pub queries: Tensor,
    /// `[spans, 1, queries × heads per kv head, 1]`
    pub query_positions: Tensor,
    pub first_position: usize,
    /// `[spans, keys]`: the row of each position.
    pub keys: Tensor,
}

struct Span<'a> {
    path: &'a [usize],
    /// Each query's index among the queries, and its position.
    queries: Vec<(usize, usize)>,
}

impl Plan {
    /// `rows` are the rows that ask, ascending.
    pub(super) fn new(heads: [usize; 2], packing: &Packing, mut rows: &[usize]) -> Self {
        let of_prompt = |path: &Vec<usize>| {
            // Rows are numbered as prompts bring them, so those not yet taken up to here are this prompt's.
            let own = rows
                .split_off(..rows.partition_point(|row| Some(&(packing.first_row + row)) <= path.last()))?;
            let positions: Vec<usize> = own.iter().map(|&row| packing.positions[row]).collect();
            Some(dissensus_tensor::Span { path: path[..=*positions.last()?].to_vec(), positions })
        };
        let packed = PackedAttention::new(packing.paths.iter().filter_map(of_prompt).collect());
        Self { packed, heads, rectangles: OnceCell::new() }
    }

    pub(super) fn rectangles(&self, device: Device) -> Result<&Rectangles, Error> {
        match self.rectangles.get() {
            Some(known) => Ok(known),
            None => Rectangles::new(self.heads, &self.packed, device)
                .map(|new| self.rectangles.get_or_init(|| new)),
        }
    }
}

impl Rectangles {
    fn new(
        heads @ [_, kv_heads]: [usize; 2],
        packed: &PackedAttention,
        device: Device,
    ) -> Result<Self, Error> {
        let mut spans = spans(packed);
        let rows: usize = spans.iter().map(|span| span.queries.len()).sum();
        spans.sort_by_key(|span| (span.queries.len(), span.path.len()));
        // A call on a GPU costs far more than its padding does.
        let call_cost = if device.is_cuda() { 1 << 20 } else { 1 << 10 };

        let (mut stacks, mut results, mut filled) = (Vec::new(), vec![0; rows * kv_heads], 0);
        let mut rest = &spans[..];
        while !rest.is_empty() {
            let stacked;
            (stacked, rest) = rest.split_at(stackable(rest, call_cost));
            let length = stacked[stacked.len() - 1].queries.len();
            for span in stacked {
                for head in 0..kv_heads {
                    for (slot, (query, _)) in span.queries.iter().enumerate() {
                        results[query * kv_heads + head] = filled + slot;
                    }
                    filled += length;
                }
            }
            stacks.push(Stack::new(heads, stacked, length, device)?);
        }
        Ok(Self { stacks, results: indices(results, device)? })
    }
}

fn spans(packed: &PackedAttention) -> Vec<Span<'_>> {
    let (mut spans, mut next) = (Vec::new(), 0);
    for dissensus_tensor::Span { path, positions } in packed.spans() {
        let queries: Vec<(usize, usize)> = (next..).zip(positions.iter().copied()).collect();
        spans.extend(
            queries
                .chunks(MAX_SPAN)
                .map(|part| Span { path: &path[..=part[part.len() - 1].1], queries: part.to_vec() }),
        );
        next += queries.len();
    }
    spans
}

/// How many of the sorted spans to stack before their padding costs more than another call.
fn stackable(spans: &[Span<'_>], call_cost: usize) -> usize {
    let (mut keys, mut useful) = (0, 0);
    let fits = |(index, span): &(usize, &Span<'_>)| {
        keys = keys.max(span.path.len());
        useful += span.queries.len() * span.path.len();
        let padded = (index + 1) * span.queries.len() * keys;
        *index == 0 || (padded <= useful + useful / 8 + call_cost && (index + 1) * keys <= MAX_KEYS)
    };
    spans.iter().enumerate().take_while(fits).count()
}

impl Stack {
    fn new(
        [heads, kv_heads]: [usize; 2],
        spans: &[Span<'_>],
        length: usize,
        device: Device,
    ) -> Result<Self, Error> {
        let (count, keys) = (spans.len() as i64, spans.iter().map(|span| span.path.len()).max().unwrap_or(0));
        let (mut queries, mut positions, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for span in spans {
            for head in 0..kv_heads {
                queries.extend(padded(&span.queries, length).map(|(query, _)| query * kv_heads + head));
            }
            for (_, position) in padded(&span.queries, length) {
                positions.extend(std::iter::repeat_n(position, heads / kv_heads));
            }
            rows.extend(padded(span.path, keys));
        }
        Ok(Self {
            spans: count,
            queries: indices(queries, device)?,
            first_position: positions.iter().copied().min().unwrap_or(0),
            query_positions: indices(positions, device)?.f_view([count, 1, -1, 1])?,
            keys: indices(rows, device)?.f_view([count, -1])?,
        })
    }
}

fn padded<T: Copy>(items: &[T], length: usize) -> impl Iterator<Item = T> {
    (0..length).map(|index| items[index.min(items.len() - 1)])
}
