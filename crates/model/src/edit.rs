//! Changes to the activations at a site.

use tch::{Kind, TchError, Tensor};

use crate::decoder::indices;
use crate::{Error, Site};

type Closure<'a> = Box<dyn FnMut(Tensor, usize) -> Result<Tensor, TchError> + 'a>;

/// A change to one site, made to every position of every prompt unless it is narrowed with
/// [`at`](Self::at) or [`in_prompt`](Self::in_prompt).
///
/// It works on one prompt at a time: `[positions, width]`, or `[heads, positions, keys]` for a pattern.
pub struct Edit<'a> {
    change: Change<'a>,
    positions: Option<Vec<i64>>,
    prompt: Option<usize>,
}

enum Change<'a> {
    Replace(Tensor),
    Add(Tensor),
    ProjectOut(Tensor),
    With(Closure<'a>),
}

impl<'a> Edit<'a> {
    /// Puts `values` in place of the activations, broadcasting them.
    pub fn replace(values: &Tensor) -> Self {
        Self::new(Change::Replace(values.shallow_clone()))
    }

    /// Adds `values`, broadcasting them.
    pub fn add(values: &Tensor) -> Self {
        Self::new(Change::Add(values.shallow_clone()))
    }

    /// Removes the part that lies in the span of `directions`, `[width]` or `[count, width]`. They
    /// need be neither of unit length nor independent.
    pub fn project_out(directions: &Tensor) -> Self {
        Self::new(Change::ProjectOut(directions.shallow_clone()))
    }

    /// Calls `change` with a copy of the activations and the prompt's index. It returns the same shape.
    pub fn with(change: impl FnMut(Tensor, usize) -> Result<Tensor, TchError> + 'a) -> Self {
        Self::new(Change::With(Box::new(change)))
    }

    /// Changes only these positions. Negative ones count from a prompt's end.
    #[must_use]
    pub fn at(self, positions: impl IntoIterator<Item = i64>) -> Self {
        Self { positions: Some(positions.into_iter().collect()), ..self }
    }

    /// Changes only this prompt.
    #[must_use]
    pub fn in_prompt(self, prompt: usize) -> Self {
        Self { prompt: Some(prompt), ..self }
    }

    fn new(change: Change<'a>) -> Self {
        Self { change, positions: None, prompt: None }
    }

    /// Refuses an edit that could never fire.
    pub(crate) fn check(&self, site: Site, deepest: Site, prompts: usize) -> Result<(), Error> {
        match self.prompt {
            Some(prompt) if prompt >= prompts => Err(Error::NoSuchPrompt { prompt, prompts }),
            _ if site > deepest || self.positions.as_ref().is_some_and(Vec::is_empty) => {
                Err(Error::IdleEdit { site })
            }
            _ => Ok(()),
        }
    }

    /// Its positions in a prompt of so many tokens, which may grow to `limit`. `None` for all.
    pub(crate) fn positions_in(
        &self,
        prompt: usize,
        tokens: usize,
        limit: usize,
    ) -> Result<Option<Vec<usize>>, Error> {
        if self.prompt.is_some_and(|only| only != prompt) {
            return Ok(Some(Vec::new()));
        }
        let resolve = |&position: &i64| match position {
            _ if (0..limit as i64).contains(&position) => Ok(position as usize),
            _ if (-(tokens as i64)..0).contains(&position) => Ok(tokens - position.unsigned_abs() as usize),
            _ => Err(Error::NoSuchPosition { prompt, position, tokens: limit }),
        };
        self.positions.as_ref().map(|positions| positions.iter().map(resolve).collect()).transpose()
    }

    pub(crate) fn apply(&mut self, site: Site, prompt: usize, x: Tensor) -> Result<Tensor, Error> {
        let tokens = x.size()[x.dim() - 2] as usize;
        self.apply_from(site, prompt, x, 0, self.positions_in(prompt, tokens, tokens)?)
    }

    /// For rows that start at position `first`. Out of place, so that what was read earlier stays as it was.
    pub(crate) fn apply_from(
        &mut self,
        site: Site,
        prompt: usize,
        x: Tensor,
        first: usize,
        wanted: Option<Vec<usize>>,
    ) -> Result<Tensor, Error> {
        let here = first..first + x.size()[x.dim() - 2] as usize;
        let wanted = wanted.unwrap_or_else(|| here.clone().collect()).into_iter();
        let positions: Vec<usize> =
            wanted.filter(|position| here.contains(position)).map(|position| position - first).collect();
        if positions.is_empty() {
            return Ok(x);
        }
        let positions = indices(positions, x.device())?;
        let changed = self.change.apply(site, prompt, x.f_index_select(-2, &positions)?)?;
        Ok(x.f_index_copy(-2, &positions, &changed.f_to_device(x.device())?.f_to_kind(x.f_kind()?)?)?)
    }
}

impl Change<'_> {
    fn apply(&mut self, site: Site, prompt: usize, x: Tensor) -> Result<Tensor, Error> {
        let (shape, device) = (x.size(), x.device());
        let misfit = |found: &Tensor| Error::EditShape { site, expected: shape.clone(), found: found.size() };
        let broadcast =
            |values: &Tensor| values.f_to_device(device)?.f_expand(&shape, false).map_err(|_| misfit(values));
        match self {
            Self::Replace(values) => broadcast(values),
            Self::Add(values) => Ok(x.f_add(&broadcast(values)?)?),
            Self::ProjectOut(directions) => {
                if directions.dim() > 2 || directions.size().last() != shape.last() {
                    return Err(misfit(directions));
                }
                // At unit length, so that a short direction is not taken for rounding error.
                let span = directions.f_atleast_2d()?.f_to_device(device)?.f_to_kind(Kind::Double)?;
                let span =
                    span.f_div(&span.f_norm_scalaropt_dim(2.0, [-1], true)?.f_clamp_min(f64::MIN_POSITIVE)?)?;
                let (x, inverse) =
                    (x.f_to_kind(Kind::Float)?, span.f_pinverse(1e-6)?.f_to_kind(Kind::Float)?);
                Ok(x.f_sub(&x.f_matmul(&inverse)?.f_matmul(&span.f_to_kind(Kind::Float)?)?)?)
            }
            Self::With(change) => match change(x, prompt)? {
                changed if changed.size() == shape => Ok(changed),
                changed => Err(misfit(&changed)),
            },
        }
    }
}
