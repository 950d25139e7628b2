//! The one way to run a model on given tokens: any number of prompts, with reads, edits, pooling and gradients.

mod plan;
mod trace;

use std::collections::BTreeMap;
use std::ops::Range;

use dissensus_store::{Observer, Progress};
pub use trace::Trace;

use self::plan::{Holding, Plan};
use crate::edit::Edits;
use crate::{Edit, Error, Example, Model, Rows, Rules, Site};

/// A run being set up.
///
/// The prompts are sorted and cut into batches. Within a batch, what they share is computed once: a common prefix,
/// and in an edited prompt also the blocks before the edit. Nothing is computed past the deepest site that is read.
/// What is read stays on the model's device.
///
/// ```
/// use dissensus_model::{Config, Edit, Family, Model, Placement, Point, Site};
///
/// let model = Model::random(Config::tiny(Family::Qwen3), 0, Placement::CPU);
/// let prompts: Vec<Vec<u32>> = (0..500).map(|n| vec![5, 8, n % 96, 13]).collect();
/// let mut seen = 0;
/// model
///     .run(&prompts)
///     .edit(Site::Block(1, Point::Z), Edit::zero().heads([3]).at([-1]))
///     .read([Site::output_of(2)])
///     .at([-1])
///     .for_each_site(|rows| {
///         seen += rows.values.size()[0];
///         Ok::<_, dissensus_model::Error>(())
///     })?;
/// assert_eq!(seen, 500);
/// # Ok::<(), dissensus_model::Error>(())
/// ```
#[must_use = "nothing runs until `forward`, `for_each_batch` or `for_each_site` is called"]
pub struct Run<'a> {
    model: &'a Model,
    examples: Vec<Example>,
    /// In place of each example's own.
    positions: Option<Vec<i64>>,
    /// The prompts that are read at each site.
    reads: BTreeMap<Site, Vec<Range<usize>>>,
    edits: Edits<'a>,
    takes_means: bool,
    keeps_graph: bool,
    rules: Rules,
}

impl Model {
    /// Sets up a run of `prompts`, which are token ids, to be read at every position. They do not see one another.
    #[doc(alias = "run_with_cache", alias = "run_with_hooks", alias = "trace")]
    pub fn run(&self, prompts: &[impl AsRef<[u32]>]) -> Run<'_> {
        let whole = |ids: &[u32]| Example { ids: ids.to_vec(), positions: (0..ids.len()).collect() };
        self.capture(prompts.iter().map(|ids| whole(ids.as_ref())))
    }

    /// Sets up a run in which each prompt is read at positions of its own.
    pub fn capture(&self, examples: impl IntoIterator<Item = Example>) -> Run<'_> {
        Run {
            model: self,
            examples: examples.into_iter().collect(),
            positions: None,
            reads: BTreeMap::new(),
            edits: Edits::new(),
            takes_means: false,
            keeps_graph: false,
            rules: Rules::Gradient,
        }
    }
}

impl<'a> Run<'a> {
    /// Reads these sites, after any edits there.
    pub fn read(self, sites: impl IntoIterator<Item = Site>) -> Self {
        let all = 0..self.examples.len();
        self.read_in(all, sites)
    }

    /// Reads these sites in some of the prompts alone.
    pub fn read_in(mut self, prompts: Range<usize>, sites: impl IntoIterator<Item = Site>) -> Self {
        for site in sites.into_iter().filter(|_| !prompts.is_empty()) {
            self.reads.entry(site).or_default().push(prompts.clone());
        }
        self
    }

    /// Reads only these positions of every prompt. Negative ones count from its end.
    pub fn at(self, positions: impl IntoIterator<Item = i64>) -> Self {
        Self { positions: Some(positions.into_iter().collect()), ..self }
    }

    /// Gives one row for each prompt, the mean over the positions that are read.
    #[doc(alias = "pool")]
    pub fn mean(self) -> Self {
        Self { takes_means: true, ..self }
    }

    /// Changes a site's activations. Edits at one site apply in the order given.
    pub fn edit(mut self, site: Site, edit: Edit<'a>) -> Self {
        self.edits.entry(site).or_default().push(edit);
        self
    }

    /// Keeps the graph from the shallowest read onwards, for [`Trace::gradients`] and for tensors
    /// of your own that edits bring in. The weights get no gradient.
    #[doc(alias = "backward")]
    pub fn with_gradients(self) -> Self {
        Self { keeps_graph: true, ..self }
    }

    pub(crate) fn under(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Runs, and returns all that was read.
    pub fn forward(self) -> Result<Trace, Error> {
        self.observed(|_: &Progress<'_>| {})
    }

    /// The same, and `progress` is told of each site of each batch, and may cancel.
    pub fn observed(self, mut progress: impl Observer) -> Result<Trace, Error> {
        if self.reads.is_empty() {
            return Err(Error::NothingToRun);
        }
        let (mut trace, mut done, prompts) = (Trace::new(self.examples.len()), 0, self.examples.len());
        Plan::new(&self, Holding::Everything)?.execute(|rows| {
            let Some(rows) = rows else { return Ok(()) };
            done += rows.prompts().count();
            progress.report("Reading prompts", done / self.reads.len(), prompts)?;
            trace.add(rows)
        })?;
        Ok(trace)
    }

    /// Runs, and hands `sink` a trace of each batch, so that memory holds one batch and its graph.
    pub fn for_each_batch<E: From<Error>>(
        self,
        mut sink: impl FnMut(Trace) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut trace = Trace::new(self.examples.len());
        Plan::new(&self, Holding::Batch)?.execute(|rows| match rows {
            Some(rows) => Ok(trace.add(rows)?),
            None => sink(std::mem::replace(&mut trace, Trace::new(self.examples.len()))),
        })
    }

    /// Runs, and hands `sink` each batch's rows as the pass reaches each site. This takes the least memory, and
    /// streamed weights are read once for many batches, whose states wait in memory or on disk.
    pub fn for_each_site<E: From<Error>>(self, mut sink: impl FnMut(Rows) -> Result<(), E>) -> Result<(), E> {
        Plan::new(&self, Holding::Site)?.execute(|rows| rows.map_or(Ok(()), &mut sink))
    }

    /// The number of tokens that go through the last block that runs, with each shared prefix once in a batch.
    pub fn tokens_computed(&self) -> Result<usize, Error> {
        Ok(Plan::new(self, Holding::Site)?.tokens())
    }
}
