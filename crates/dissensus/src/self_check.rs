//! Checks a device against the CPU, with random weights and so without any download.

use dissensus_dict::{Architecture, Dictionary, Example, Recipe, SparseCoder, Target, Trainer, splice};
use dissensus_lens::{Change, Fit, Intervention, Lens, Reader, Selection};
use dissensus_model::{Config, Dtype, Edit, Family, Model, Placement, Point, Pool, Probe, Sampling, Site};
use dissensus_tensor::tch::{Tensor, kind};
use dissensus_tensor::to_vec;
use serde::Serialize;

use crate::Error;

const EDITED: Site = Site::Block(1, Point::ResidPost);
const LAST: Site = Site::Block(2, Point::ResidPost);

/// One ability on one device.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Check {
    /// A family, or dictionaries.
    pub subject: String,
    /// What was tried.
    pub name: &'static str,
    /// The largest relative error of any tensor.
    pub error: f64,
    /// Whether that is within rounding for the precision.
    pub passed: bool,
}

/// For each prompt, some tensors.
type Outputs = Vec<Vec<Vec<f32>>>;
type Ability = fn(&Model, &[Vec<u32>]) -> Result<Outputs, Error>;

const ABILITIES: [(&str, Ability); 12] = [
    ("every site", |model, prompts| {
        read(model, prompts, Site::all(3).into_iter().filter(|site| !site.is_pattern()), None)
    }),
    ("attention patterns", |model, prompts| read(model, prompts, Site::all(3), None)),
    ("replace", |model, prompts| edit(model, prompts, EDITED, Edit::replace(&waves(1)).at([2, -1]))),
    ("add", |model, prompts| edit(model, prompts, EDITED, Edit::add(&waves(1)))),
    ("project out", |model, prompts| edit(model, prompts, EDITED, Edit::project_out(&waves(5)))),
    ("closure", |model, prompts| {
        edit(model, prompts, Site::Block(1, Point::Pattern), Edit::with(|x, _| x.f_square()))
    }),
    ("gradients", gradients),
    ("pooled means", |model, prompts| pooled(model, prompts, |ids| Pool::Mean((1..ids.len()).collect()))),
    ("last positions", |model, prompts| pooled(model, prompts, Pool::last)),
    ("lens fit", |model, prompts| {
        through_lens(model, prompts, |lens, _, _| Ok(to_vec(&lens.matrix(0, model.placement().device)?)?))
    }),
    ("lens readout", |model, prompts| {
        through_lens(model, prompts, |_, reader, ids| {
            let swap = Change::Swap { words: [5, 6], strength: 1.0 };
            let swap = Intervention { change: swap, layers: vec![0, 1], positions: None };
            Ok(reader.read(ids, 3, &[5, 6, 7], Some(&swap))?.log_probabilities.into_iter().collect())
        })
    }),
    ("lens means", |model, prompts| {
        through_lens(model, prompts, |_, reader, ids| {
            Ok(reader
                .mean_distributions(&[Selection { ids, positions: &[1, 2, 4], group: 0 }])?
                .into_iter()
                .collect())
        })
    }),
];

type Discrete = fn(Placement) -> Result<Vec<f32>, Error>;

const DISCRETE: [(&str, Discrete); 4] = [
    ("TopK, trained and applied", |placement| trained(placement, Architecture::TopK)),
    ("BatchTopK, trained and applied", |placement| trained(placement, Architecture::BatchTopK)),
    ("splicing", spliced),
    ("sampling text", |placement| {
        let sampling = Sampling::drawn(12, 0);
        let sampled = Model::random(Config::tiny(Family::Gemma3), 0, placement).generate(
            &[&[3, 1, 4][..], &[5]],
            sampling,
            |_| false,
        )?;
        Ok(sampled.concat().into_iter().map(|id| id as f32).collect())
    }),
];

/// Runs every family and intervention on `placement`, in one batch with shared prefixes, and
/// compares each prompt with the same one run alone on the CPU in f32.
pub fn self_check(placement: Placement) -> Result<Vec<Check>, Error> {
    let long: Vec<u32> = (0..300).map(|position| position * position % 89).collect();
    let prompts = [[&long[..20], &[7, 8, 9]].concat(), long, vec![3, 1, 4, 1, 5]];
    let tolerance = if placement.dtype == Dtype::F32 { 1e-4 } else { 0.1 };
    let mut checks = Vec::new();
    for family in Family::ALL {
        let [model, reference] =
            [placement, Placement::CPU].map(|placement| Model::random(Config::tiny(family), 0, placement));
        for (name, ability) in ABILITIES {
            let mut error = 0.0_f64;
            for (found, prompt) in ability(&model, &prompts)?.iter().zip(prompts.chunks(1)) {
                let expected = ability(&reference, prompt)?.remove(0);
                error = found
                    .iter()
                    .zip(&expected)
                    .map(|(found, expected)| relative_error(found, expected))
                    .fold(error, f64::max);
            }
            checks.push(Check { subject: format!("{family:?}"), name, error, passed: error < tolerance });
        }
    }
    // A draw or a choice of features can tip on bf16's rounding, and dictionaries always compute in f32.
    if placement.dtype == Dtype::F32 {
        for (name, compute) in DISCRETE {
            let error = relative_error(&compute(placement)?, &compute(Placement::CPU)?);
            checks.push(Check { subject: "dictionaries".into(), name, error, passed: error < 1e-3 });
        }
    }
    Ok(checks)
}

fn read(
    model: &Model,
    prompts: &[Vec<u32>],
    sites: impl IntoIterator<Item = Site>,
    edit: Option<(Site, Edit<'_>)>,
) -> Result<Outputs, Error> {
    let sites: Vec<Site> = sites.into_iter().collect();
    let trace = edit
        .into_iter()
        .fold(model.run(prompts), |run, (site, edit)| run.edit(site, edit))
        .read(sites.clone())
        .forward()?;
    (0..prompts.len())
        .map(|prompt| sites.iter().map(|&site| Ok(to_vec(trace.get(site, prompt)?)?)).collect())
        .collect()
}

fn edit(model: &Model, prompts: &[Vec<u32>], site: Site, edit: Edit<'_>) -> Result<Outputs, Error> {
    read(model, prompts, [site, Site::Logits], Some((site, edit)))
}

fn gradients(model: &Model, prompts: &[Vec<u32>]) -> Result<Outputs, Error> {
    let trace = model.run(prompts).read([EDITED, LAST]).with_gradients().forward()?;
    let of_prompt =
        |prompt| Ok(vec![to_vec(&trace.gradients(&trace.get(LAST, prompt)?.f_square()?, EDITED)?[prompt])?]);
    (0..prompts.len()).map(of_prompt).collect()
}

fn pooled(model: &Model, prompts: &[Vec<u32>], pool: fn(&[u32]) -> Pool) -> Result<Outputs, Error> {
    let probes: Vec<Probe<'_>> =
        prompts.iter().map(|ids| Probe { ids, sites: &[EDITED, Site::Logits], pool: pool(ids) }).collect();
    let mut outputs = vec![Vec::new(); prompts.len()];
    model.capture(&probes, |rows| {
        outputs[rows.probe].push(rows.values.to_vec());
        Ok::<_, Error>(())
    })?;
    Ok(outputs)
}

/// Fits a lens on each prompt's start, and computes something of it.
fn through_lens(
    model: &Model,
    prompts: &[Vec<u32>],
    compute: impl Fn(&Lens, &Reader<'_>, &[u32]) -> Result<Vec<f32>, Error>,
) -> Result<Outputs, Error> {
    let of_prompt = |ids: &Vec<u32>| {
        let lens = Fit { skip: 2, max_tokens: 16, ..Fit::default() }.run(model, &[ids], None, |_| {})?;
        Ok(vec![compute(&lens, &Reader::new(model, &lens)?, &ids[..ids.len().min(16)])?])
    };
    prompts.iter().map(of_prompt).collect()
}

fn dictionary(placement: Placement, architecture: Architecture) -> Result<Dictionary, Error> {
    let recipe =
        Recipe { architecture, features: 96, k: 4, batch: 128, dead_after: 128, ..Recipe::default() };
    let x = waves(128).f_to_device(placement.device)?;
    let (y, mut trainer) = (x.f_abs()?, Trainer::new(&recipe, 0, 4, &x, &x.f_abs()?)?);
    (0..4).try_for_each(|_| trainer.step(&x, &y).map(drop))?;
    Ok(Dictionary::new(trainer.parameters()?)?)
}

fn trained(placement: Placement, architecture: Architecture) -> Result<Vec<f32>, Error> {
    let (dictionary, x) = (dictionary(placement, architecture)?, waves(16));
    Ok(to_vec(&dictionary.decode(&dictionary.encode(&x)?, &x)?)?)
}

fn spliced(placement: Placement) -> Result<Vec<f32>, Error> {
    let (model, mut dictionary) = (
        Model::random(Config::tiny(Family::Qwen3), 0, placement),
        dictionary(placement, Architecture::TopK)?,
    );
    dictionary.card.sites = Ok(Target::Transcoder.sites(1));
    let trace =
        splice(&model, &dictionary, &Example::all([vec![3, 1, 4, 1, 5]], None)[0])?.read([LAST]).forward()?;
    Ok(to_vec(trace.get(LAST, 0)?)?)
}

fn waves(rows: i64) -> Tensor {
    let width = Config::tiny(Family::Llama).width() as i64;
    Tensor::arange(rows * width, kind::FLOAT_CPU).square().sin().view([rows, width])
}

/// Infinite for values that are not finite, which `max` would otherwise pass over.
fn relative_error(found: &[f32], expected: &[f32]) -> f64 {
    let difference: f64 = found.iter().zip(expected).map(|(a, b)| f64::from(a - b).powi(2)).sum();
    let error = (difference / expected.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>()).sqrt();
    if error.is_finite() && found.len() == expected.len() { error } else { f64::INFINITY }
}
