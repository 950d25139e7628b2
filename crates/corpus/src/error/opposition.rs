/// What is wrong with an opposition.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OppositionProblem {
    /// A key is missing that every opposition needs, or that another of its keys calls for.
    #[error("the opposition lacks {key:?}")]
    Lacks {
        /// The first that is missing.
        key: &'static str,
    },
    /// A key holds something that it does not allow.
    #[error("{key:?} should be {wanted}")]
    Value {
        /// As the file has it.
        key: String,
        /// What is allowed, worded to follow "should be".
        wanted: &'static str,
    },
    /// An earlier opposition has the same id.
    #[error("the id {id:?} is already used; give each opposition its own")]
    RepeatedId {
        /// As the later one has it.
        id: String,
    },
}
