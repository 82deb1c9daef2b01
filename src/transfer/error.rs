//! Why a whole file cannot be read. A fault in one row is not an error but a bad row.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is not understood; the text says what to do.
    #[error("{0}")]
    File(String),
    /// The receiver of the items failed.
    #[error(transparent)]
    Handler(#[from] anyhow::Error),
    /// Ends a look at the first rows early.
    #[error("reading was stopped")]
    Stopped,
}

impl ReadError {
    pub(super) fn file(cause: impl Into<String>) -> Self {
        Self::File(cause.into())
    }

    pub(super) fn line(line: u64, cause: impl Into<String>) -> Self {
        Self::File(format!("line {line}: {}", cause.into()))
    }
}

/// Why a row gave no link.
#[derive(Debug, thiserror::Error)]
pub(super) enum RowError {
    /// The row is bad, and reading goes on.
    #[error("{0}")]
    Bad(String),
    #[error(transparent)]
    Fatal(#[from] ReadError),
}

impl From<String> for RowError {
    fn from(cause: String) -> Self {
        Self::Bad(cause)
    }
}

/// Returns a value from the file for a message: in quotes, shortened, and safe for a terminal.
pub(super) fn quoted(value: &str) -> String {
    const SHOWN_CHARS: usize = 80;
    match value.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{:?}…", &value[..end]),
        None => format!("{value:?}"),
    }
}
