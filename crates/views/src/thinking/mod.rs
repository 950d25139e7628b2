//! A generation beside the views of its activations: descriptions, a lens's words, features and stance.

mod describe;
mod features;
mod names;
mod pins;
mod reply;
mod stance;
mod think;
mod words;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use dissensus_corpus::FeatureName;
use dissensus_dict::SparseCoder;
use dissensus_lens::{LogitLens, Reader, Transport};
use dissensus_model::{Model, Site};
use dissensus_nla::Pair;
use dissensus_report::{Sources, Trace};
use dissensus_store::{Observer, public_name};
use dissensus_study::SavedAxis;
use dissensus_tensor::tch::{Device, Tensor};
pub use reply::{Reply, Said, prompt_for, replies};
use serde::Serialize;

use self::features::Glossary;
use crate::{Error, Text};

/// The blocks whose likeliest words are listed, beside the captured one, and those at which a pinned word is read.
const LENS_BLOCKS: usize = 5;
const STRIP_BLOCKS: usize = 18;

/// What a model's generations are viewed through. Each part is optional.
#[derive(Default)]
pub struct Views {
    /// Describes the captured states.
    pub pair: Option<Pair>,
    /// With its name. Without one, the logit lens.
    pub lens: Option<(String, Box<dyn Transport + Send>)>,
    /// Gives the active features.
    pub dictionary: Option<Box<dyn SparseCoder + Send>>,
    /// The text in which those features' top lines are sought.
    pub text: Option<Text>,
    /// What judges have called them.
    pub names: Vec<FeatureName>,
    /// Places the reply, sentence by sentence.
    pub axis: Option<SavedAxis>,
    /// The question that the reply is placed on; by default, the prompt.
    pub question: Option<String>,
    /// The block to capture where there is no pair; by default, the dictionary's or the one two thirds deep.
    pub block: Option<usize>,
}

/// For each site, a row for each token, on the CPU.
type States = BTreeMap<Site, Tensor>;

/// A model with its views. The model and the pair's two never hold their weights at the same time.
pub struct Thinker {
    model: Model,
    views: Views,
    dictionary_input: Option<Site>,
    glossary: Glossary,
    /// A trace with no prompt yet.
    blank: Trace,
    /// The tokens that were last worked on, with their states at the captured block and the strip's.
    latest: RefCell<(Vec<u32>, States)>,
}

fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// So many of some items, evenly spaced and ending in the last.
fn spread<T: Copy>(items: &[T], count: usize) -> impl Iterator<Item = T> {
    let count = count.min(items.len());
    (1..=count).map(move |at| items[at * items.len() / count - 1])
}

impl Views {
    fn reader<'a>(&'a self, model: &'a Model) -> Result<Reader<'a>, Error> {
        Ok(Reader::new(model, self.lens.as_ref().map_or(&LogitLens as &dyn Transport, |(_, lens)| &**lens))?)
    }
}

impl Thinker {
    /// Refuses a view that does not fit the model, and reads any text for its features' top lines.
    pub fn new(model: Model, views: Views, progress: impl Observer) -> Result<Self, Error> {
        model.tokenizer()?;
        let sites =
            views.dictionary.as_ref().map(|dictionary| dictionary.card().sites_in(&model)).transpose()?;
        let usual =
            views.block.or(sites.and_then(|sites| sites.layer())).unwrap_or(2 * model.config().blocks() / 3);
        let block = views.pair.as_ref().map_or(Ok(usual), |pair| pair.layer_in(&model))?;
        model.config().width_at(Site::output_of(block))?;
        let readable = views.reader(&model)?.layers().to_vec();
        let lens_blocks: BTreeSet<usize> =
            spread(&readable, LENS_BLOCKS).chain(readable.contains(&block).then_some(block)).collect();
        let sources = Sources {
            pair: views.pair.as_ref().map(|pair| pair.name().to_owned()),
            is_toy: views.pair.as_ref().is_some_and(Pair::is_toy),
            lens: views.lens.as_ref().map(|(name, _)| crate::public_path(name).to_owned()),
            lens_blocks: lens_blocks.into_iter().collect(),
            strip_blocks: spread(&readable, STRIP_BLOCKS).collect(),
            dictionary: views.dictionary.as_ref().zip(sites).map(|(own, sites)| {
                [crate::public_path(&own.card().name).to_owned(), sites.input.to_string()]
            }),
            axis: views
                .axis
                .as_ref()
                .map(|axis| stance::source(axis, views.question.clone(), &model))
                .transpose()?,
        };
        let blank = Trace {
            format_version: Trace::FORMAT_VERSION,
            software: crate::SOFTWARE.into(),
            model: public_name(model.name()),
            fingerprint: model.identity()?.fingerprint,
            block,
            sources,
            ..Trace::default()
        };
        let (glossary, dictionary_input) =
            (Glossary::of(&model, &views, progress)?, sites.map(|sites| sites.input));
        Ok(Self { model, views, dictionary_input, glossary, blank, latest: RefCell::default() })
    }

    /// What every trace of it begins as: its model and its views, with no prompt.
    pub fn blank(&self) -> &Trace {
        &self.blank
    }

    /// The sites whose states are kept for pins and descriptions.
    fn kept_sites(&self) -> impl Iterator<Item = Site> {
        self.blank.sources.strip_blocks.iter().chain([&self.blank.block]).map(|&block| Site::output_of(block))
    }

    /// A trace's states at one of those sites. Those of an earlier run are computed again.
    fn states(&self, trace: &Trace, site: Site) -> Result<Tensor, Error> {
        if trace.fingerprint != self.blank.fingerprint {
            return Err(Error::OtherTrace { model: trace.model.clone() });
        }
        let ids: Vec<u32> = trace.tokens.iter().map(|token| token.id).collect();
        if self.latest.borrow().0 != ids || ids.is_empty() {
            let read = self.model.run(&[&ids]).read(self.kept_sites()).forward()?;
            let on_host = |site| Ok((site, read.get(site, 0)?.f_to_device(Device::Cpu)?));
            self.latest.replace((ids, self.kept_sites().map(on_host).collect::<Result<_, Error>>()?));
        }
        Ok(self.latest.borrow().1[&site].shallow_clone())
    }
}
