//! One batch through the model, with reads, edits and gradients.

use std::collections::{BTreeMap, BTreeSet};

use tch::Tensor;

use crate::decoder::{Flow, Hooks, Packing, Stop};
use crate::{Edit, Error, Model, Point, Site};

/// A forward pass being set up. It stops at the deepest site that is read.
#[must_use = "nothing runs until `forward` is called"]
pub struct Run<'a> {
    model: &'a Model,
    prompts: Vec<Vec<u32>>,
    reads: BTreeSet<Site>,
    edits: Vec<(Site, Edit<'a>)>,
    trace: Trace,
}

/// What a [`Run`] read, after any edits at the same site.
#[derive(Debug)]
pub struct Trace {
    sites: BTreeMap<Site, Vec<Tensor>>,
    gradients: bool,
}

impl Model {
    /// Sets up one pass over all of `prompts`, which are token ids. They do not see one another.
    pub fn run(&self, prompts: &[impl AsRef<[u32]>]) -> Run<'_> {
        Run {
            model: self,
            prompts: prompts.iter().map(|ids| ids.as_ref().to_vec()).collect(),
            reads: BTreeSet::new(),
            edits: Vec::new(),
            trace: Trace { sites: BTreeMap::new(), gradients: false },
        }
    }
}

impl<'a> Run<'a> {
    /// Keeps these sites' activations.
    pub fn read(mut self, sites: impl IntoIterator<Item = Site>) -> Self {
        self.reads.extend(sites);
        self
    }

    /// Changes a site's activations. Edits at one site apply in the order given.
    pub fn edit(mut self, site: Site, edit: Edit<'a>) -> Self {
        self.edits.push((site, edit));
        self
    }

    /// Keeps the graph from the shallowest read onwards, for [`Trace::gradients`] and for tensors
    /// of your own that edits bring in. The weights get no gradient.
    pub fn with_gradients(mut self) -> Self {
        self.trace.gradients = true;
        self
    }

    /// Runs the pass.
    pub fn forward(mut self) -> Result<Trace, Error> {
        let (decoder, config) = (&self.model.decoder, self.model.config());
        let deepest = *self.reads.last().filter(|_| !self.prompts.is_empty()).ok_or(Error::NothingToRun)?;
        self.reads.iter().try_for_each(|&site| config.check_site(site))?;
        for (site, edit) in &self.edits {
            config.check_site(*site)?;
            edit.check(*site, deepest, self.prompts.len())?;
        }
        config.check_prompts(&self.prompts)?;

        let packing = Packing::separate(&self.prompts.iter().map(Vec::as_slice).collect::<Vec<_>>());
        self.admit(packing.ids.len(), deepest)?;
        // The guard restores the caller's mode even if an edit's closure panics.
        let _no_gradients = tch::no_grad_guard();
        if self.trace.gradients {
            tch::with_grad(|| decoder.forward(&packing, None, &mut self))?;
        } else {
            decoder.forward(&packing, None, &mut self)?;
        }
        Ok(self.trace)
    }

    fn admit(&self, tokens: usize, deepest: Site) -> Result<(), Error> {
        let (model, config, placement) = (self.model, self.model.config(), self.model.placement());
        let read = |&site: &Site| self.prompts.iter().map(move |ids| config.site_bytes(site, ids.len()));
        let (working, reads) =
            (config.working_bytes(tokens, placement), self.reads.iter().flat_map(read).sum::<u64>());
        let work = || format!("a run of {tokens} tokens");
        if !self.trace.gradients {
            return model.admit(work, working + reads).map(drop);
        }
        // The graph keeps each block's intermediates, and the weights that would else be let go.
        let touched = self.reads.iter().chain(self.edits.iter().map(|(site, _)| site));
        let [from, to] = [touched.min().unwrap_or(&deepest), &deepest].map(|site| match *site {
            Site::Embed => 0,
            Site::Block(block, _) => block,
            Site::Logits => config.blocks(),
        });
        let states = (to - from + 1) as u64 * working + reads;
        if model.admit(work, states)? {
            let head = if deepest == Site::Logits { config.vocabulary() * config.width() } else { 0 };
            let weights = ((to + 1).min(config.blocks()) - from) * config.weights_per_block() + head;
            model.admit(work, states + placement.bytes(weights))?;
        }
        Ok(())
    }

    fn touches(&self, site: Site) -> bool {
        self.reads.contains(&site) || self.is_edited(site)
    }

    fn is_edited(&self, site: Site) -> bool {
        self.edits.iter().any(|(edited, _)| *edited == site)
    }

    fn visit(&mut self, site: Site, pieces: Vec<Tensor>) -> Flow<Vec<Tensor>> {
        let read = self.reads.contains(&site);
        let mut visited = Vec::new();
        for (prompt, mut piece) in pieces.into_iter().enumerate() {
            for (_, edit) in self.edits.iter_mut().filter(|(edited, _)| *edited == site) {
                piece = edit.apply(site, prompt, piece)?;
            }
            if read && piece.f_isfinite()?.f_all()?.f_int64_value(&[])? == 0 {
                return Err(Error::NotFinite { site, prompt }.into());
            }
            if read && self.trace.gradients && !piece.requires_grad() {
                piece = piece.f_detach()?.f_set_requires_grad(true)?;
            }
            visited.push(piece);
        }
        if read {
            self.trace.sites.insert(site, visited.iter().map(Tensor::shallow_clone).collect());
        }
        if self.reads.last() == Some(&site) { Err(Stop::Done) } else { Ok(visited) }
    }
}

impl Hooks for Run<'_> {
    fn at(&mut self, site: Site, x: Tensor) -> Flow<Tensor> {
        if !self.touches(site) {
            return Ok(x);
        }
        let lengths: Vec<i64> = self.prompts.iter().map(|ids| ids.len() as i64).collect();
        let pieces = self.visit(site, x.f_split_with_sizes(lengths, 0)?)?;
        // Going on from the pieces puts each prompt's own tensor into the graph.
        Ok(if self.trace.gradients || self.is_edited(site) { Tensor::f_cat(&pieces, 0)? } else { x })
    }

    fn wants_patterns(&self, block: usize) -> bool {
        self.touches(Site::Block(block, Point::Pattern))
    }

    fn at_patterns(&mut self, block: usize, patterns: Vec<Tensor>) -> Flow<Vec<Tensor>> {
        self.visit(Site::Block(block, Point::Pattern), patterns)
    }
}

impl Trace {
    /// One prompt's activations: `[tokens, width]`, or `[heads, query, key]` for a pattern.
    pub fn get(&self, site: Site, prompt: usize) -> Result<&Tensor, Error> {
        let pieces = self.pieces(site)?;
        pieces.get(prompt).ok_or(Error::NoSuchPrompt { prompt, prompts: pieces.len() })
    }

    /// For each prompt, the gradient at `site` of the sum of `objective`, which is computed from
    /// deeper sites of this trace. It can be asked for any number of objectives.
    pub fn gradients(&self, objective: &Tensor, site: Site) -> Result<Vec<Tensor>, Error> {
        if !self.gradients {
            return Err(Error::NoGradients);
        }
        let pieces = self.pieces(site)?;
        let total = tch::with_grad(|| objective.f_sum(None))?;
        let gradients = Tensor::f_run_backward(&[total], pieces, true, false)?;
        if !gradients.iter().any(Tensor::defined) {
            return Err(Error::NotUpstream { site });
        }
        let or_zeros = |(gradient, piece): (Tensor, &Tensor)| {
            if gradient.defined() { Ok(gradient) } else { piece.f_zeros_like() }
        };
        Ok(gradients.into_iter().zip(pieces).map(or_zeros).collect::<Result<_, _>>()?)
    }

    fn pieces(&self, site: Site) -> Result<&[Tensor], Error> {
        self.sites.get(&site).map(Vec::as_slice).ok_or(Error::NotRead { site })
    }
}
