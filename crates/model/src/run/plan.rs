//! A run checked and cut into batches that fit the memory, and those taken through the model.

use std::borrow::Cow;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use dissensus_store::free_space;

use super::Run;
use crate::decoder::{Decoder, Spill};
use crate::edit::resolve;
use crate::packing::Packing;
use crate::pass::{Fork, Member, Read, Reason};
use crate::{Error, Flow, Pass, Rows, Site, Stop};

/// The most tokens whose states wait between the blocks of a streamed pass. More would save no time.
const MOST_WAITING: usize = 1 << 18;

/// How much of what is read the receiver keeps at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holding {
    Site,
    Batch,
    Everything,
}

pub(super) struct Plan<'a> {
    run: &'a Run<'a>,
    holding: Holding,
    /// For each prompt, the positions that are read.
    positions: Vec<Cow<'a, [usize]>>,
    /// The number of blocks whose intermediates are alive at once.
    depth: usize,
    batches: Vec<Batch<'a>>,
}

#[derive(Default)]
struct Batch<'a> {
    members: Vec<Member<'a>>,
    /// The rows that are computed, once every prompt has forked.
    tokens: usize,
    /// The rows that are read at a site.
    kept: usize,
    /// The bytes of them that the receiver keeps.
    outputs: u64,
}

impl<'a> Plan<'a> {
    pub(super) fn new(run: &'a Run<'a>, holding: Holding) -> Result<Self, Error> {
        let shape = run.model.config();
        run.reads.keys().try_for_each(|&site| shape.check_site(site))?;
        let prompts = run.examples.len();
        if let Some(range) = run.reads.values().flatten().find(|range| range.end > prompts) {
            return Err(Error::NoSuchPrompt { prompt: range.end - 1, prompts });
        }
        let positions = (0..prompts).map(|prompt| positions_of(run, prompt)).collect::<Result<_, _>>()?;
        let touched = || run.reads.keys().chain(run.edits.keys()).map(|&site| shape.block_of(site));
        let blocks = touched().max().unwrap_or(0) - touched().min().unwrap_or(0);
        let depth = 1 + if run.keeps_graph { blocks } else { 0 };
        let mut plan = Self { run, holding, positions, depth, batches: Vec::new() };
        plan.batches = plan.cut(plan.members()?);
        Ok(plan)
    }

    pub(super) fn tokens(&self) -> usize {
        self.batches.iter().map(|batch| batch.tokens).sum()
    }

    fn sites_of(&self, prompt: usize) -> impl Iterator<Item = Site> + use<'a> {
        let reads = self.run.reads.iter();
        reads
            .filter(move |(_, ranges)| ranges.iter().any(|range| range.contains(&prompt)))
            .map(|(&site, _)| site)
    }

    /// The prompts that are read, sorted so that those that share most are neighbours.
    fn members(&self) -> Result<Vec<Member<'a>>, Error> {
        let Run { model, examples, reads, edits, keeps_graph, .. } = self.run;
        let member = |(prompt, example): (usize, &'a crate::Example)| Member {
            prompt,
            ids: &example.ids[..=self.positions[prompt].iter().copied().max().unwrap_or(0)],
            first: 0,
            lengths: [example.ids.len(); 2],
            fork: None,
        };
        let mut members: Vec<Member<'a>> = examples.iter().enumerate().map(member).collect();
        let fork = |member: &mut Member<'_>, site: Site, positions: &[usize]| {
            let own = Fork { site, position: positions.iter().copied().min().unwrap_or(0) };
            let known = member.fork.unwrap_or(own);
            member.fork =
                Some(Fork { site: known.site.min(site), position: known.position.min(own.position) });
        };
        let deepest = reads.keys().next_back().copied().unwrap_or(Site::Logits);
        for (&site, edit) in edits.iter().flat_map(|(site, edits)| edits.iter().map(move |edit| (site, edit)))
        {
            edit.check(model.config(), site, deepest, examples.len())?;
            for member in &mut members[edit.prompts(examples.len())] {
                // An edit sees the whole prompt, however little of it is read.
                member.ids = &examples[member.prompt].ids;
                fork(member, site, &edit.positions_in(member.prompt, member.lengths, 0..member.ids.len())?);
            }
        }
        let first_pattern = reads.keys().chain(edits.keys()).copied().filter(|site| site.is_pattern()).min();
        members.retain(|member| self.sites_of(member.prompt).next().is_some());
        for member in &mut members {
            if let Some(site) = first_pattern {
                member.ids = &examples[member.prompt].ids;
                fork(member, site, &[0]);
            }
            // A shared row would get the sum of several prompts' gradients.
            if let Some(site) = self.sites_of(member.prompt).next().filter(|_| *keeps_graph) {
                fork(member, site, &self.positions[member.prompt]);
            }
        }
        members.sort_by_key(|member| (member.ids, member.fork.map(Reverse)));
        Ok(members)
    }

    fn cut(&self, members: Vec<Member<'a>>) -> Vec<Batch<'a>> {
        let (model, mut batches) = (self.run.model, Vec::<Batch<'a>>::new());
        // The graph of every batch would be kept in any case.
        let is_one_batch = self.holding == Holding::Everything && self.run.keeps_graph;
        let all: u64 = members.iter().map(|member| self.outputs_of(member)).sum();
        // Batches shrink before weights are let go, unless what is kept in any case leaves them no room.
        let beside_weights = model.room_beside(model.needs(0));
        let spare = match self.demand(0, if self.holding == Holding::Everything { all } else { 0 })
            < beside_weights
        {
            true => beside_weights,
            false => model.memory().saturating_sub(model.needs(0).streamed),
        };
        for member in members {
            let kept = if self.run.takes_means { 1 } else { self.positions[member.prompt].len() };
            let outputs = self.outputs_of(&member);
            let before = batches.last().and_then(|batch| batch.members.last());
            let shared = before.map_or(0, |before| member.shared_with(before, Site::Logits));
            // A batch may outgrow its size by one prompt, to avoid computing a sizeable prefix again.
            let size = model.batch_tokens;
            let room = if 8 * shared >= size { member.ids.len() + size.max(shared) } else { size };
            let has_room = |batch: &Batch<'_>| {
                let tokens = batch.tokens + member.ids.len() - shared;
                let held = if self.holding == Holding::Everything { all } else { batch.outputs + outputs };
                let bytes = self.demand(tokens, held);
                is_one_batch || tokens <= room && batch.kept + kept <= 2 * room && bytes <= spare
            };
            let joins = model.decoder().is_some() && batches.last().is_some_and(has_room);
            batches.extend((!joins).then(Batch::default));
            if let Some(batch) = batches.last_mut() {
                batch.tokens += member.ids.len() - if joins { shared } else { 0 };
                batch.kept += kept;
                batch.outputs += outputs;
                batch.members.push(member);
            }
        }
        batches
    }

    /// The bytes of a prompt's rows that the receiver keeps at once.
    fn outputs_of(&self, member: &Member<'_>) -> u64 {
        let bytes = self.sites_of(member.prompt).map(|site| {
            // The head gives a row for each position before any mean is taken.
            let is_pooled = self.run.takes_means && site != Site::Logits;
            let rows = if is_pooled { 1 } else { self.positions[member.prompt].len() };
            self.run.model.config().site_bytes(site, rows, member.ids.len())
        });
        if self.holding == Holding::Site { bytes.max().unwrap_or(0) } else { bytes.sum() }
    }

    /// The memory that a batch takes beside the weights.
    fn demand(&self, tokens: usize, outputs: u64) -> u64 {
        let model = self.run.model;
        let touched = self.run.reads.keys().chain(self.run.edits.keys()).copied();
        let widened = model.decoder().filter(|_| self.run.keeps_graph).map_or(0, Decoder::widened_bytes);
        let working = self.depth as u64 * (model.working_bytes(tokens, touched) + widened);
        // A site's rows may be copied twice on their way out, by which time the block's intermediates are gone.
        if self.holding == Holding::Site { working.max(3 * outputs) } else { working + outputs }
    }

    /// Refuses a run that cannot fit. Returns the bytes that it takes beside the weights.
    fn admit(&self) -> Result<u64, Error> {
        let (model, shape) = (self.run.model, self.run.model.config());
        let all: u64 = self.batches.iter().map(|batch| batch.outputs).sum();
        let demand = |batch: &Batch<'_>| {
            (
                self.demand(
                    batch.tokens,
                    if self.holding == Holding::Everything { all } else { batch.outputs },
                ),
                batch.tokens,
            )
        };
        let (bytes, tokens) = self.batches.iter().map(demand).max().unwrap_or_default();
        let work = || format!("a batch of {tokens} tokens");
        model.admit(work, bytes)?;
        if self.run.keeps_graph && model.decoder().is_some_and(|decoder| !decoder.holds_all()) {
            // The graph keeps the weights that would else be let go.
            let head =
                if self.run.reads.contains_key(&Site::Logits) { shape.vocabulary * shape.width } else { 0 };
            model.admit(
                work,
                bytes
                    + model
                        .placement()
                        .bytes(self.depth * model.decoder().map_or(0, Decoder::largest_block) + head),
            )?;
        }
        Ok(bytes)
    }

    /// Hands `sink` the rows of each batch at each site, and then `None` when no batch is under way.
    pub(super) fn execute<E: From<Error>>(
        &self,
        sink: impl FnMut(Option<Rows>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (model, bytes) = (self.run.model, self.admit()?);
        let streamer = model
            .decoder()
            .filter(|_| model.streams() && !self.run.keeps_graph && self.holding != Holding::Batch);
        let (sink, refusal) = (RefCell::new(sink), RefCell::new(None));
        let hand_over = |rows| {
            sink.borrow_mut()(Some(rows)).map_err(|error| {
                refusal.replace(Some(error));
                Stop(Reason::Refused)
            })
        };
        // A GPU would idle while the receiver works, so each site's means wait until the next block is queued. An edit
        // might depend on what the receiver has seen.
        let lags = self.holding == Holding::Site && self.run.takes_means && self.run.edits.is_empty();
        let waiting = RefCell::new(None);
        let deliver = |rows: Rows| {
            if !lags {
                return hand_over(rows.checked()?);
            }
            waiting.take().map_or(Ok(()), hand_over)?;
            waiting.replace(Some(rows.fetched()?.checked()?));
            Ok(())
        };
        let mut batches: VecDeque<&Batch<'_>> = self.batches.iter().collect();
        while let Some(batch) = batches.pop_front() {
            // The guard restores the caller's mode even if an edit's closure panics.
            let no_gradients = tch::no_grad_guard();
            let mut first = self.pass(batch, &deliver);
            if let Some(decoder) = streamer {
                // Half of each, since the machine has other work.
                let room = model.memory().saturating_sub(model.needs(bytes).streamed) / 2;
                let space = room.saturating_add(free_space(&model.spill).unwrap_or(0) / 2);
                let mut left =
                    MOST_WAITING.min((space / model.config().site_bytes(Site::Embed, 1, 1)) as usize);
                // What blocks hand on beside the residual is never spilled.
                let carried = (decoder.config.carried_width() * size_of::<f32>()) as u64;
                left = (room / 2).checked_div(carried).map_or(left, |most| left.min(most as usize));
                let mut passes = vec![(first, batch.tokens)];
                while let Some(next) = batches.pop_front_if(|next| next.tokens <= left) {
                    left -= next.tokens;
                    passes.push((self.pass(next, &deliver), next.tokens));
                }
                decoder
                    .forward_together(passes, Spill::new(&model.spill, room))
                    .or_else(Stop::into_result)?;
            } else {
                let mut forward = || model.inner.forward(&mut first);
                let outcome = if self.run.keeps_graph { tch::with_grad(forward) } else { forward() };
                first.ended(outcome)?;
            }
            drop(no_gradients);
            refusal.take().map_or(Ok(()), Err)?;
            sink.borrow_mut()(None)?;
        }
        waiting.take().map_or(Ok(()), |rows| sink.borrow_mut()(Some(rows)))
    }

    fn pass<'p>(&'p self, batch: &Batch<'p>, sink: &'p dyn Fn(Rows) -> Flow<()>) -> Pass<'p> {
        let mut reads: BTreeMap<Site, Vec<Read<'p>>> = BTreeMap::new();
        for (member, own) in batch.members.iter().enumerate() {
            for site in self.sites_of(own.prompt) {
                reads.entry(site).or_default().push(Read { member, positions: &self.positions[own.prompt] });
            }
        }
        // A prompt that is alone has nothing to part from.
        let reach = if batch.members.len() > 1 { Site::PositionEmbed } else { Site::Logits };
        Pass {
            shape: self.run.model.config(),
            packing: Rc::new(Packing::shared(&batch.members, reach)),
            members: batch.members.clone(),
            reads,
            takes_means: self.run.takes_means,
            keeps_graph: self.run.keeps_graph,
            edits: &self.run.edits,
            sink,
            earlier: None,
            carried: BTreeMap::new(),
            rules: self.run.rules,
        }
    }
}

fn positions_of<'a>(run: &'a Run<'_>, prompt: usize) -> Result<Cow<'a, [usize]>, Error> {
    let example = &run.examples[prompt];
    run.model.config().check_prompt(prompt, &example.ids)?;
    let tokens = example.ids.len();
    let positions = match &run.positions {
        Some(positions) => Cow::Owned(resolve(positions, prompt, [tokens; 2])?),
        None => Cow::Borrowed(&example.positions[..]),
    };
    match positions.iter().max() {
        None => Err(Error::NothingToPool { prompt }),
        Some(&last) if last >= tokens => Err(Error::NoSuchPosition { prompt, position: last as i64, tokens }),
        Some(_) => Ok(positions),
    }
}
