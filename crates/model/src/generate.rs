//! Continuing a batch of prompts, with a cache of keys and values.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use crate::decoder::{Flow, Hooks, Narrowing, Packing};
use crate::{Error, Model, Site};

/// How to choose the next tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sampling {
    /// The most tokens to add to a prompt. The model's context ends it sooner.
    pub max_tokens: usize,
    /// Zero always takes the likeliest token.
    pub temperature: f64,
    /// With a prompt's index, it fixes that prompt's draws, whatever else is in the batch.
    pub seed: u64,
}

struct Sequence {
    prompt: usize,
    path: Vec<usize>,
    /// The tokens not yet computed.
    pending: Vec<u32>,
    random: ChaCha8Rng,
}

/// Each block's keys and values, row after row as they were computed.
struct Memory {
    blocks: Vec<[Tensor; 2]>,
    capacity: i64,
    filled: i64,
    logits: Tensor,
}

impl Model {
    /// Continues all of `prompts` as one batch, and returns the new tokens of each. A prompt ends
    /// before the first token for which `stops` is true.
    pub fn generate(
        &self,
        prompts: &[impl AsRef<[u32]>],
        sampling: Sampling,
        stops: impl Fn(u32) -> bool,
    ) -> Result<Vec<Vec<u32>>, Error> {
        if !(0.0..f64::INFINITY).contains(&sampling.temperature) {
            return Err(Error::Temperature { temperature: sampling.temperature });
        }
        self.decoder.check_memory(Site::Logits)?;
        let (config, mut active, mut capacity) = (self.config(), Vec::new(), 0);
        for (prompt, ids) in prompts.iter().map(AsRef::as_ref).enumerate() {
            config.check_prompt(prompt, ids)?;
            let mut random = ChaCha8Rng::seed_from_u64(sampling.seed);
            random.set_stream(prompt as u64);
            capacity += ids.len().saturating_add(sampling.max_tokens).min(config.context()) as i64;
            active.push(Sequence { prompt, path: Vec::new(), pending: ids.to_vec(), random });
        }

        let _no_gradients = tch::no_grad_guard();
        let mut memory = Memory { blocks: Vec::new(), capacity, filled: 0, logits: Tensor::new() };
        let mut generated = vec![Vec::new(); prompts.len()];
        for _ in 0..sampling.max_tokens {
            if active.is_empty() {
                break;
            }
            let (packing, rows) = pack(&mut active, memory.filled as usize);
            self.decoder.forward(
                &packing,
                Some(&Narrowing { block: config.blocks() - 1, rows }),
                &mut memory,
            )?;
            memory.filled += packing.ids.len() as i64;
            for (token, sequence) in
                choose(&memory.logits, sampling.temperature, &mut active)?.into_iter().zip(&mut active)
            {
                sequence.pending.extend(Some(token as u32).filter(|&token| !stops(token)));
                generated[sequence.prompt].extend(&sequence.pending);
            }
            active.retain(|sequence| !sequence.pending.is_empty() && sequence.path.len() < config.context());
        }
        Ok(generated)
    }
}

/// Gives the pending tokens their rows. Also returns each sequence's last one.
fn pack(active: &mut [Sequence], first_row: usize) -> (Packing, Vec<usize>) {
    let (mut packing, mut last_rows) =
        (Packing { first_row, ids: Vec::new(), positions: Vec::new(), paths: Vec::new() }, Vec::new());
    for Sequence { path, pending, .. } in active {
        for id in pending.drain(..) {
            packing.positions.push(path.len());
            path.push(first_row + packing.ids.len());
            packing.ids.push(id);
        }
        last_rows.push(packing.ids.len() - 1);
        packing.paths.push(path.clone());
    }
    (packing, last_rows)
}

fn choose(logits: &Tensor, temperature: f64, active: &mut [Sequence]) -> Result<Vec<i64>, Error> {
    let logits = logits.f_to_kind(Kind::Float)?;
    let sums = dissensus_tensor::to_vec(&logits.f_sum_dim_intlist(-1, false, None)?)?;
    if let Some(row) = sums.iter().position(|sum| !sum.is_finite()) {
        return Err(Error::NotFinite { site: Site::Logits, prompt: active[row].prompt });
    }
    if temperature == 0.0 {
        return Ok(logits.f_argmax(-1, false)?.try_into()?);
    }
    let cumulative = logits.f_div_scalar(temperature)?.f_softmax(-1, None)?.f_cumsum(-1, None)?;
    let draws: Vec<f32> = active.iter_mut().map(|sequence| sequence.random.random()).collect();
    let draws = Tensor::f_from_slice(&draws)?.f_to_device(logits.device())?.f_unsqueeze(1)?;
    let draws = draws.f_mul(&cumulative.f_narrow(1, -1, 1)?)?;
    let chosen = draws.f_searchsorted::<Tensor>(&cumulative, false, true, "right", None)?;
    Ok(chosen.f_clamp_max(logits.size2()?.1 - 1)?.f_squeeze_dim(1)?.try_into()?)
}

impl Hooks for Memory {
    fn at(&mut self, site: Site, x: Tensor) -> Flow<Tensor> {
        if site == Site::Logits {
            self.logits = x.shallow_clone();
        }
        Ok(x)
    }

    fn with_earlier(&mut self, block: usize, new: [Tensor; 2]) -> Flow<[Tensor; 2]> {
        let (rows, heads, head_width) = new[0].size3()?;
        if block == self.blocks.len() {
            let empty =
                || Tensor::f_empty([self.capacity, heads, head_width], (new[0].f_kind()?, new[0].device()));
            self.blocks.push([empty()?, empty()?]);
        }
        for (kept, new) in self.blocks[block].iter().zip(&new) {
            kept.f_narrow(0, self.filled, rows)?.f_copy_(new)?;
        }
        Ok(self.blocks[block].each_ref().map(Tensor::shallow_clone))
    }
}
