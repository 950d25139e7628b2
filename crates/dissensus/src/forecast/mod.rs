//! What a study will download, hold, store and compute, before any weights are fetched.

mod count;
mod stages;

use std::path::{Path, PathBuf};

pub(crate) use count::Count;
use dissensus_dict::{Dictionary, OpenOptions};
use dissensus_model::{HubOptions, MemoryNeeds, Model, Placement};
use dissensus_store::{Cache, HubPath, Size, check_space};
use dissensus_study::Study;
use dissensus_tensor::available_memory;
use dissensus_tensor::tch::Device;
use serde::Serialize;
pub use stages::Stage;

use self::count::Counts;
use self::stages::Planner;
use crate::Error;
use crate::dictionaries::{layers_to_check, recipe};
use crate::throughput::product_gflops;

/// The share of the bare product rate that a pass reaches, on a CPU and on a GPU.
const EFFICIENCY: [f64; 2] = [0.75, 0.5];
/// Bytes a second, for all that is not a matrix product.
const TRAFFIC_RATE: f64 = 1e9;
/// A pair's controls and its place in the regression, in memory.
const BYTES_PER_PAIR: usize = 800;
/// Its row in `pairs.csv`, and each gap there.
const CSV_BYTES: [usize; 2] = [300, 22];

/// A study's needs with an empty cache, if no reading stops at the gate. Making one checks that every
/// repository can be reached with the present token.
#[derive(Serialize)]
pub struct Forecast {
    /// The model's weights, each dictionary and the lens.
    pub downloads: Vec<Download>,
    /// What the model takes of its device, for the largest piece of work.
    pub memory: MemoryNeeds,
    /// What the passages' states and the pairs' gaps take of the machine's own memory.
    pub states: u64,
    /// What training a dictionary takes of the device.
    pub training: u64,
    /// What those leave for the model.
    pub budget: u64,
    /// About what its report takes on the disk.
    pub report: u64,
    /// The stages, in order.
    pub stages: Vec<Stage>,
    /// With the real architecture, and no weights.
    #[serde(skip)]
    model: Model,
}

/// One artefact.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Download {
    /// Its Hub id or path.
    pub name: String,
    /// Absent if it has none of the usual files.
    pub bytes: Option<u64>,
    /// Those that are not on this machine yet.
    pub to_fetch: u64,
    #[serde(skip)]
    destination: Option<PathBuf>,
}

impl Forecast {
    /// Fetches nothing but configs, the tokenizer and the model's index of weights. `configure` gives the model
    /// the memory and the batch size that it will run with.
    pub fn of(
        study: &Study,
        hub: &HubOptions,
        placement: Placement,
        configure: impl FnOnce(Model) -> Model,
    ) -> Result<Self, Error> {
        let settings = study.settings();
        let (model, sizes) = Model::survey(&settings.model, hub, placement)?;
        let (model, mut downloads) = (configure(model), vec![Download::of(settings.model.clone(), &sizes)]);
        let (counts, weights) = (Counts::of(study, &model)?, downloads[0].bytes.unwrap_or(0));
        let pairs = study.pair_count();

        let columns = Planner { study, model: &model, counts: &counts, weights, pairs }.columns()?;
        let states = study.corpus().passages().len() * model.config().width() * size_of::<f32>()
            + 2 * pairs * size_of::<f64>();
        let states = (columns * states + pairs * BYTES_PER_PAIR) as u64;
        let report = (pairs * (CSV_BYTES[0] + columns * CSV_BYTES[1])) as u64;
        let trained = settings.dictionary.as_ref().filter(|dictionary| dictionary.source.is_none());
        let recipe = trained.map(|dictionary| recipe(&dictionary.train)).transpose()?;
        let training = recipe.map_or(0, |recipe| recipe.memory([model.config().width(); 2]));
        let budget =
            model.memory().saturating_sub(training + if placement.device.is_cuda() { 0 } else { states });
        let model = model.with_memory(budget);

        let planner = Planner { study, model: &model, counts: &counts, weights, pairs };
        let (mut stages, mut memory) =
            (vec![planner.gate()?], model.memory_needs((counts.plain + counts.chats + counts.works).longest));
        if let Some(dictionary) = &settings.dictionary {
            let layers = layers_to_check(model.config(), dictionary);
            for (source, &layer) in
                dictionary.source.iter().flat_map(|source| layers.iter().map(move |layer| (source, layer)))
            {
                let options = OpenOptions { layer: Some(layer), hub: hub.clone(), ..OpenOptions::default() };
                let (name, size) = Dictionary::survey(source, &options)?.unzip();
                let download = Download::of(
                    name.unwrap_or_else(|| format!("{source} at block {layer}")),
                    size.as_slice(),
                );
                downloads.extend((!downloads.contains(&download)).then_some(download));
            }
            let published: Vec<u64> = downloads[1..].iter().filter_map(|download| download.bytes).collect();
            stages.extend(planner.features(dictionary, &published)?);
        }
        if let Some(lens) = &settings.lens {
            if let Some((name, path)) =
                lens.source.as_ref().and_then(|name| Some((name, HubPath::parse(name)?)))
            {
                downloads.push(Download::of(name.clone(), path.open(hub)?.size(&path.inside)?.as_slice()));
            }
            let (stage, jacobian) = planner.lens(lens)?;
            stages.push(stage);
            let of_fit =
                jacobian.map(|[tokens, positions, blocks]| model.jacobian_needs(tokens, positions, blocks));
            if let Some(MemoryNeeds { resident, streamed, least }) = of_fit {
                memory = MemoryNeeds {
                    resident: resident.max(memory.resident),
                    streamed: streamed.max(memory.streamed),
                    least: least.max(memory.least),
                };
            }
        }
        Ok(Self { downloads, memory, states, training, budget, report, stages, model })
    }

    /// Refuses studies, run one after another, that this machine's memory or disks are too small for.
    /// `out` is the folder for their reports.
    pub fn check(forecasts: &[Self], cache: &Cache, out: &Path) -> Result<(), Error> {
        forecasts.iter().try_for_each(Self::check_memory)?;
        let mut downloads: Vec<&Download> =
            forecasts.iter().flat_map(|forecast| &forecast.downloads).collect();
        downloads.sort_by_key(|download| &download.name);
        downloads.dedup();
        let stored: u64 =
            forecasts.iter().flat_map(|forecast| &forecast.stages).map(|stage| stage.disk).sum();
        let reports = forecasts.iter().map(|forecast| forecast.report).sum();
        let check = |stored: u64| {
            let fetched =
                downloads.iter().filter_map(|own| Some((own.destination.as_deref()?, own.to_fetch)));
            check_space(
                "the study",
                &fetched.chain([(cache.folder(), stored), (out, reports)]).collect::<Vec<(&Path, u64)>>(),
            )
        };
        // What the cache holds may be this study's, and each stage checks again for what it lacks.
        Ok(check(stored)
            .or_else(|_| check(stored.saturating_sub(cache.list()?.iter().map(|kind| kind.bytes).sum())))?)
    }

    /// The seconds that each stage takes, from a brief timing of the device. Downloads are not counted.
    pub fn seconds(&self) -> Result<Vec<f64>, Error> {
        let rate = 1e9
            * product_gflops(&self.model)?
            * EFFICIENCY[usize::from(self.model.placement().device.is_cuda())];
        Ok(self.stages.iter().map(|stage| stage.operations / rate + stage.traffic / TRAFFIC_RATE).collect())
    }

    /// Whether the weights will be streamed.
    pub fn streams(&self) -> bool {
        self.model.streams()
    }

    fn check_memory(&self) -> Result<(), Error> {
        let (&Self { states, training, budget, .. }, model) = (self, self.memory.least);
        let has_room = available_memory(Device::Cpu).is_none_or(|host| states <= host) && model <= budget;
        if has_room { Ok(()) } else { Err(Error::StudyTooLarge { states, training, model, budget }) }
    }
}

impl Download {
    fn of(name: String, files: &[Size]) -> Self {
        let absent = || files.iter().filter(|file| file.destination.is_some());
        Self {
            name,
            bytes: files.iter().map(|file| file.bytes).reduce(|sum, bytes| sum + bytes),
            to_fetch: absent().map(|file| file.bytes).sum(),
            destination: absent().find_map(|file| file.destination.clone()),
        }
    }
}
