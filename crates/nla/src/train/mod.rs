//! The supervised warm start of a pair, from a teacher's descriptions.

mod layout;
mod optimise;

use std::path::Path;

use dissensus_model::{Model, Site, Trainable};
use dissensus_tensor::linear;
pub use optimise::Schedule;
pub(crate) use optimise::next_token_loss;
use tch::{Kind, Tensor};

use self::layout::Prompts;
pub(crate) use self::layout::{SPELLINGS, check_vacant};
use crate::reconstructor::last_states;
use crate::scores::directions;
use crate::verbalizer::TAGS;
use crate::{Error, Progress};

/// A prompt, and what a teacher says of the target's state at its last token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lesson {
    /// The prompt's tokens.
    pub ids: Vec<u32>,
    /// The description.
    pub explanation: String,
}

/// Trains a verbalizer from a copy of the target, and a reconstructor from its blocks up to `layer`.
pub struct WarmStart<'a> {
    /// The target, which needs a chat template.
    pub target: &'a Model,
    /// The block whose output is described.
    pub layer: usize,
    /// For each of the two.
    pub schedule: Schedule,
}

impl WarmStart<'_> {
    /// Writes the verbalizer to `folder`, which must be empty, and the reconstructor to `ar/` in it. `progress`
    /// is told what is being done, how much of it, and of how much.
    pub fn run(
        &self,
        lessons: &[Lesson],
        folder: &Path,
        mut progress: impl FnMut(&str, usize, usize),
    ) -> Result<(), Error> {
        self.train(lessons, folder, false, &mut progress)
    }

    /// The target's states at the lessons' last tokens, `[lessons, width]`.
    pub fn activations(&self, lessons: &[Lesson], progress: impl FnMut(usize)) -> Result<Tensor, Error> {
        last_states(self.target, self.layer, lessons.iter().map(|lesson| &lesson.ids[..]), progress)
    }

    pub(crate) fn train(
        &self,
        lessons: &[Lesson],
        folder: &Path,
        is_toy: bool,
        progress: &mut Progress<'_>,
    ) -> Result<(), Error> {
        self.schedule.validate()?;
        check_vacant(folder)?;
        if lessons.len() < 2 {
            return Err(Error::TooFewLessons { found: lessons.len(), needed: 2 });
        }
        let (prompts, verbalizer) = (Prompts::choose(self.target)?, Trainable::copy_of(self.target, None)?);
        let x =
            self.activations(lessons, |done| progress("Reading the target's states", done, lessons.len()))?;
        let length = x.f_norm_scalaropt_dim(2.0, [1], false)?.f_median()?.f_double_value(&[])?;
        let x = directions("activation", &x)?
            .f_to_kind(Kind::Float)?
            .f_to_device(self.target.placement().device)?;
        self.verbalize(verbalizer, &prompts, lessons, &x.f_mul_scalar(length)?, progress)?.save(folder)?;
        let (reconstructor, head) = self.reconstruct(lessons, &x, progress)?;
        reconstructor.save(&folder.join("ar"))?;
        prompts.save(self, &head, length, is_toy, folder)
    }

    /// Cross-entropy on the reply alone.
    fn verbalize(
        &self,
        mut model: Trainable,
        prompts: &Prompts,
        lessons: &[Lesson],
        x: &Tensor,
        progress: &mut Progress<'_>,
    ) -> Result<Trainable, Error> {
        let tokenizer = self.target.tokenizer()?;
        let whole = |lesson: &Lesson| {
            let reply = tokenizer.encode_around(TAGS[0], lesson.explanation.trim(), TAGS[1])?;
            let own =
                reply.ids.iter().zip(&reply.spans).filter(|(_, span)| !span.is_empty()).map(|(id, _)| id);
            Ok(prompts.verbalizer.iter().chain(own).chain([&prompts.stop]).copied().collect())
        };
        let all: Vec<Vec<u32>> = lessons.iter().map(whole).collect::<Result<_, Error>>()?;
        self.schedule.minimise(
            "Training the verbalizer",
            &model.weights(),
            all.len(),
            progress,
            |batch| {
                let ids: Vec<&[u32]> = batch.iter().map(|&at| &all[at][..]).collect();
                let markers = pick(
                    &ends(&ids)
                        .zip(&ids)
                        .map(|(end, ids)| end - ids.len() + prompts.marker)
                        .collect::<Vec<_>>(),
                    x,
                )?;
                let vectors = x.f_index_select(0, &pick(batch, x)?)?;
                let states = model.states(&ids, |site, x| {
                    if site == Site::Embed { x.f_index_copy(0, &markers, &vectors) } else { Ok(x) }
                })?;
                next_token_loss(&model, &states, &ids, prompts.verbalizer.len())
            },
        )?;
        Ok(model)
    }

    /// The squared error between directions, from a head that starts as the identity.
    fn reconstruct(
        &self,
        lessons: &[Lesson],
        x: &Tensor,
        progress: &mut Progress<'_>,
    ) -> Result<(Trainable, Tensor), Error> {
        let prompt =
            |lesson: &Lesson| Prompts::for_reconstructor(self.target.tokenizer()?, &lesson.explanation);
        let all: Vec<Vec<u32>> = lessons.iter().map(prompt).collect::<Result<_, Error>>()?;
        let mut model = Trainable::copy_of(self.target, Some(self.layer + 1))?;
        let head = Tensor::f_eye(x.size2()?.1, (Kind::Float, x.device()))?.f_set_requires_grad(true)?;
        let weights: Vec<Tensor> = model.weights().into_iter().chain([head.shallow_clone()]).collect();
        self.schedule.minimise("Training the reconstructor", &weights, all.len(), progress, |batch| {
            let ids: Vec<&[u32]> = batch.iter().map(|&at| &all[at][..]).collect();
            let last = pick(&ends(&ids).map(|end| end - 1).collect::<Vec<_>>(), x)?;
            let found = linear(&model.states(&ids, |_, x| Ok(x))?.f_index_select(0, &last)?, &head, None)?;
            let cosines =
                Tensor::f_cosine_similarity(&found, &x.f_index_select(0, &pick(batch, x)?)?, 1, 1e-12)?;
            Ok(cosines.f_mean(None)?.f_mul_scalar(-2.0)?)
        })?;
        Ok((model, head))
    }
}

/// Where each prompt ends when they lie end to end.
fn ends(prompts: &[&[u32]]) -> impl Iterator<Item = usize> {
    prompts.iter().scan(0, |end, ids| {
        *end += ids.len();
        Some(*end)
    })
}

fn pick(rows: &[usize], like: &Tensor) -> Result<Tensor, Error> {
    Ok(Tensor::f_from_slice(&rows.iter().map(|&row| row as i64).collect::<Vec<_>>())?
        .f_to_device(like.device())?)
}
