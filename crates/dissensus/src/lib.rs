//! Measures whether a language model holds what authors argued apart from how they wrote.
//!
//! This crate re-exports the others. A whole study, as the command runs it, is:
//!
//! ```no_run
//! use dissensus::study::{Settings, Study};
//!
//! let cache = dissensus::store::Cache::standard()?;
//! let study = Study::load(Settings::read("passages.csv".as_ref())?, None, &cache)?;
//! let findings = dissensus::Pipeline::new(&study).report("out").run()?;
//! println!("{}", dissensus::report::headline(&findings.results));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | Hooks, activation patching, generation, or an architecture of your own | [`model`] |
//! | Sparse autoencoders (SAEs) and transcoders | [`dict`] |
//! | The Jacobian lens, and the logit lens | [`lens`] |
//! | The tests on states from anywhere | [`study`], [`stats`] |
//!
//! The features `causal`, `judge`, `nla`, `propose` and `views` add the crates of those names, and `network` adds downloads. All
//! are on by default. A package that builds an executable on this crate needs a two-line `build.rs`: see `dissensus-build`.

#[cfg(feature = "causal")]
pub use dissensus_causal as causal;
pub use dissensus_corpus as corpus;
pub use dissensus_dict as dict;
#[cfg(feature = "judge")]
pub use dissensus_judge as judge;
pub use dissensus_lens as lens;
pub use dissensus_model as model;
#[cfg(feature = "nla")]
pub use dissensus_nla as nla;
pub use dissensus_pipeline as pipeline;
#[cfg(feature = "judge")]
pub use dissensus_pipeline::LocalChat;
#[cfg(feature = "propose")]
pub use dissensus_pipeline::LocalEmbedder;
pub use dissensus_pipeline::{Error, ModelFeatures, ModelLens, ModelSource, Pipeline, tokens_for_word};
#[cfg(feature = "propose")]
pub use dissensus_propose as propose;
pub use dissensus_report as report;
pub use dissensus_stats as stats;
pub use dissensus_store as store;
pub use dissensus_store::{ErrorKind, Observer, Progress, SOFTWARE};
pub use dissensus_study as study;
pub use dissensus_tensor as tensor;
pub use dissensus_tensor::tch;
#[cfg(feature = "views")]
pub use dissensus_views as views;

/// The kind of an error of any of these crates, or of the first such among its causes.
pub fn kind_of(error: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
    std::iter::successors(Some(error), |cause| cause.source()).find_map(|cause| {
        let kind = Error::kind_of(cause).or_else(|| cause.downcast_ref().map(study::Error::kind));
        #[cfg(feature = "views")]
        let kind = kind.or_else(|| cause.downcast_ref().map(views::Error::kind));
        #[cfg(feature = "propose")]
        let kind = kind.or_else(|| cause.downcast_ref().map(propose::Error::kind));
        #[cfg(feature = "nla")]
        let kind = kind.or_else(|| cause.downcast_ref().map(nla::Error::kind));
        kind.or_else(|| {
            matches!(cause.downcast_ref()?, corpus::Error::Undecodable { .. }).then_some(ErrorKind::Encoding)
        })
    })
}
