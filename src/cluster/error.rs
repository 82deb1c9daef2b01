//! Why joining the cluster, or a query of its database, failed.

use std::error::Error as _;
use std::path::PathBuf;
use std::sync::Arc;

use crate::store::{OpenError, Unavailable};

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub const OUTCOME_UNKNOWN: &str = "the cluster's database failed, and the change may or may not \
    have been made; a retry with an Idempotency-Key is safe";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// There is no connection, so nothing was sent.
    #[error("the cluster's database cannot be reached: {0}")]
    Down(Arc<str>),
    /// A statement was sent, and may or may not have taken effect.
    #[error("the cluster's database failed: {0}")]
    Failed(Arc<str>),
    /// A retry will not help: a wrong password, say.
    #[error("the cluster's database cannot be used: {0}")]
    Refused(Arc<str>),
    #[error(
        "the cluster's database cannot be used: its schema has version {0}, from a newer shorthop \
         (upgrade this one)"
    )]
    NewerSchema(u32),
    #[error("the cluster's database holds a record from a newer shorthop: upgrade this node")]
    NewerFormat,
    #[error("the cluster's database is empty: restore it, or correct --cluster")]
    Empty,
    #[error("the cluster's database holds another cluster: restore it, or correct --cluster")]
    OtherCluster,
    #[error("the cluster's database has gone back in time, and this node is rebuilding from it")]
    Rewound,
    #[error("the cluster has a database that this node does not know of yet")]
    Outdated,
    #[error(
        "the cluster's first database lists fewer databases than this node knows: it was restored to \
         an earlier time, so run `shorthop cluster add` again for each that was added since"
    )]
    FewerDatabases,
    #[error("this is one of a cluster's further databases, and --cluster must name its first")]
    NotFirst,
    #[error("other nodes follow the cluster's database, and this one has lost it")]
    LeftBehind,
    #[error("it has not caught up with the cluster's database for over a minute")]
    Stale,
    #[error(
        "{} holds links of its own, and the cluster is not empty: give this node an empty data \
         folder, and bring the links in with export and import",
        .0.display()
    )]
    FolderHasLinks(PathBuf),
    #[error(
        "{} holds links of its own: start it once without --shard, to move them into the cluster",
        .0.display()
    )]
    FounderIsShard(PathBuf),
    /// The fault is on this node, for example in its disk.
    #[error("{0}")]
    Local(Arc<str>),
}

impl Error {
    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Down(_) | Self::Failed(_) | Self::Rewound | Self::Outdated)
    }

    /// Whether other nodes are likely to be spared it.
    pub(super) fn is_the_nodes(&self) -> bool {
        matches!(self, Self::Local(_) | Self::NewerFormat | Self::NewerSchema(_))
    }

    pub(super) fn from_connect(error: &tokio_postgres::Error) -> Self {
        // A wrong password or role, an unknown database, a missing privilege.
        let is_permanent = |code: &str| code.starts_with("28") || matches!(code, "3D000" | "42501");
        match error.code().is_some_and(|code| is_permanent(code.code())) {
            true => Self::Refused(describe(error)),
            false => Self::Down(describe(error)),
        }
    }
}

/// Returns the error's message without the server's detail, which can quote a row.
pub fn describe(error: &tokio_postgres::Error) -> Arc<str> {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}").into(),
        (None, None) => error.to_string().into(),
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        Self::Local(error.to_string().into())
    }
}

impl From<Unavailable> for Error {
    fn from(error: Unavailable) -> Self {
        Self::Local(error.to_string().into())
    }
}

impl From<Error> for Unavailable {
    /// Converts an error for API callers. The database's own words go only to the log.
    fn from(error: Error) -> Self {
        Self::Cluster(match error {
            Error::Down(_) | Error::Failed(_) | Error::Refused(_) => {
                "the cluster's database cannot be reached".into()
            }
            other => other.to_string().into(),
        })
    }
}
