use std::path::PathBuf;

use dissensus_model::Site;

/// Why a series cannot be fitted, or a relation tested.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("the series has the shape {found:?}, and must be [time, width]")]
    Shape { found: Vec<i64> },
    #[error("indptr must rise from 0 to the series' {rows} rows, and it {problem}")]
    Bounds { rows: usize, problem: String },
    #[error("the series is not finite at row {row}, column {column}")]
    NotFinite { row: i64, column: i64 },
    #[error("the series is constant, so it has no relations to find")]
    Constant,
    #[error("column {column} of the series is constant; leave it out, or ask for at most {rank} latents")]
    ConstantColumn { column: i64, rank: usize },
    #[error(
        "the series is too short: {windows} of its {rows} rows have {lags} before them in their document, and \
         {latents} latents need {needed}; give more or longer documents, or ask for fewer lags or latents"
    )]
    TooShort { windows: usize, rows: usize, lags: usize, latents: usize, needed: usize },
    #[error(
        "the series has rank {rank}, too low for {latents} latents: some of its columns are sums of others"
    )]
    Rank { rank: usize, latents: usize },
    #[error(
        "part of the series follows exactly from its past, so it has no noise to unmix; ask for fewer latents or lags"
    )]
    NoNoise,
    #[error("lags is {lags}, and must be from 1 to {most}")]
    Lags { lags: usize, most: usize },
    #[error("{latents} latents at {lags} lags are too many: from 1 to {most} fit at that many lags")]
    TooLarge { latents: usize, lags: usize, most: usize },
    #[error("{} is not a causal structure that this release can open: {problem}", file.display())]
    NotStructure { file: PathBuf, problem: String },
    #[error(
        "relations at {site} cannot be tested: only a site that is, or is added to, the residual stream can be \
         followed downstream"
    )]
    NotResidual { site: Site },
    #[error(
        "a change at {site} cannot be read at {read_at}. It reaches later tokens only through a later block, so name \
         the residual stream after one, or fit at an earlier block"
    )]
    NotDownstream { site: Site, read_at: Site },
    #[error(transparent)]
    Model(#[from] dissensus_model::Error),
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
    #[error(transparent)]
    Tensor(#[from] dissensus_tensor::Error),
}

impl From<tch::TchError> for Error {
    fn from(error: tch::TchError) -> Self {
        Self::Tensor(error.into())
    }
}
