//! What one batch gives at one site.

use dissensus_tensor::{fetch, indices, to_vec};
use tch::Tensor;

use crate::{Error, Point, Site};

/// What some prompts give at one site, on the model's device.
#[derive(Debug)]
pub struct Rows {
    /// Where they were read.
    pub site: Site,
    /// The prompts' rows end to end, in f32. Scores and patterns come one prompt at a time.
    pub values: Tensor,
    choice: Choice,
    /// All the site's activations, if they are in a graph.
    pub(crate) whole: Option<Tensor>,
    on_host: Option<Tensor>,
}

/// Which of a site's rows are read.
#[derive(Debug, Clone, Default)]
pub(crate) struct Choice {
    /// Each prompt's index, and the number of its positions.
    pub prompts: Vec<(usize, usize)>,
    pub rows: Vec<usize>,
    pub takes_means: bool,
}

/// As libtorch's `embedding_bag` numbers them.
#[derive(Clone, Copy)]
enum Pooling {
    Sum = 0,
    Mean = 1,
}

impl Rows {
    pub(crate) fn of(site: Site, x: &Tensor, choice: Choice, keeps_graph: bool) -> Result<Self, Error> {
        let values = choice.pick(x, Pooling::Mean)?;
        Ok(Self { site, values, choice, whole: keeps_graph.then(|| x.shallow_clone()), on_host: None })
    }

    /// Refuses rows that are not finite. Scores hold minus infinity by design.
    pub(crate) fn checked(self) -> Result<Self, Error> {
        // A sum takes one pass, and is not finite if any value is not.
        let is_finite =
            |x: &Tensor| Ok::<_, Error>(x.f_detach()?.f_sum(None)?.f_double_value(&[])?.is_finite());
        if !matches!(self.site, Site::Block(_, Point::Scores)) && !is_finite(&self.values)? {
            for (prompt, own) in self.each()? {
                if !is_finite(&own)? {
                    return Err(Error::NotFinite { site: self.site, prompt });
                }
            }
        }
        Ok(self)
    }

    /// With a copy on the host, which can be read while the device goes on. Logits are too wide to copy unasked.
    pub(crate) fn fetched(self) -> Result<Self, Error> {
        Ok(Self { on_host: (self.site != Site::Logits).then(|| fetch(&self.values)).transpose()?, ..self })
    }

    /// Each prompt's index and its number of rows, in the order of `values`.
    pub fn prompts(&self) -> impl Iterator<Item = (usize, usize)> {
        self.choice
            .prompts
            .iter()
            .map(|&(prompt, count)| (prompt, if self.choice.takes_means { 1 } else { count }))
    }

    /// Each prompt's index and its part of `values`.
    pub fn each(&self) -> Result<impl Iterator<Item = (usize, Tensor)>, Error> {
        let counts: Vec<i64> = self.prompts().map(|(_, count)| count as i64).collect();
        Ok(self.prompts().map(|(prompt, _)| prompt).zip(self.values.f_split_with_sizes(counts, -2)?))
    }

    /// Hands each prompt's index and its rows to `take` as plain numbers, after one copy from the device.
    pub fn each_on_host<E: From<Error>>(
        &self,
        mut take: impl FnMut(usize, &[f32]) -> Result<(), E>,
    ) -> Result<(), E> {
        let values = to_vec(self.on_host.as_ref().unwrap_or(&self.values)).map_err(Error::from)?;
        let per_row = values.len() / self.prompts().map(|(_, count)| count).sum::<usize>();
        let mut rest = &values[..];
        self.prompts().try_for_each(|(prompt, count)| {
            take(prompt, rest.split_off(..count * per_row).unwrap_or_default())
        })
    }

    /// The same rows of a gradient with respect to all the site's activations. A mean moves when all its positions
    /// do, so its gradient is the sum of theirs.
    pub(crate) fn of_gradient(&self, gradient: &Tensor) -> Result<Self, Error> {
        let values = self.choice.pick(gradient, Pooling::Sum)?;
        Ok(Self { site: self.site, values, choice: self.choice.clone(), whole: None, on_host: None })
    }
}

impl Choice {
    fn pick(&self, x: &Tensor, pooling: Pooling) -> Result<Tensor, Error> {
        if !self.takes_means && self.rows.iter().copied().eq(0..x.size()[x.dim() - 2] as usize) {
            return Ok(x.shallow_clone());
        }
        let rows = indices(self.rows.iter().copied(), x.device())?;
        Ok(match pooling {
            _ if !self.takes_means => x.f_index_select(-2, &rows)?,
            Pooling::Sum if x.dim() > 2 => x.f_index_select(-2, &rows)?.f_sum_dim_intlist(-2, true, None)?,
            Pooling::Mean if x.dim() > 2 => x.f_index_select(-2, &rows)?.f_mean_dim(-2, true, None)?,
            _ => {
                let starts =
                    self.prompts.iter().scan(0, |end, (_, count)| Some(std::mem::replace(end, *end + count)));
                let starts = indices(starts, x.device())?;
                Tensor::f_embedding_bag::<Tensor>(
                    x,
                    &rows,
                    &starts,
                    false,
                    pooling as i64,
                    false,
                    None,
                    false,
                )?
                .0
            }
        })
    }
}
