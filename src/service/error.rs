//! Why an operation failed, in words for its caller.

use std::fmt::Display;

use super::pool::LaneFull;
use crate::access::Wait;
use crate::cluster;
use crate::link::Code;
use crate::link::fields::FieldError;
use crate::store::{ErrorKind, Refusal, Unavailable};

/// A message may quote the caller's input, and a batch's messages are kept in its receipt.
const TEXT_MAX_BYTES: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub detail: String,
    /// The field or parameter at fault.
    pub field: Option<String>,
    /// How long to wait, if the kind is one that passes with time.
    pub retry_after_secs: u64,
    /// The link that `if_exists` has found in the way.
    pub existing: Option<Code>,
}

impl Error {
    pub fn new(kind: ErrorKind, detail: impl Display) -> Self {
        Self {
            kind,
            detail: shortened(detail.to_string()),
            field: None,
            retry_after_secs: 1,
            existing: None,
        }
    }

    pub fn invalid(detail: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, detail)
    }

    /// Invalid input in one field or parameter.
    pub fn field(name: &str, cause: impl Display) -> Self {
        Self::invalid(cause).at(name)
    }

    pub fn forbidden(detail: impl Display) -> Self {
        Self::new(ErrorKind::Forbidden, detail)
    }

    pub fn not_found(detail: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, detail)
    }

    pub fn unavailable(detail: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, detail)
    }

    pub fn rate_limited(detail: impl Display, wait: Wait) -> Self {
        Self { retry_after_secs: wait.secs(), ..Self::new(ErrorKind::RateLimited, detail) }
    }

    /// Names the field at fault, in `field` and at the start of `detail`.
    #[must_use]
    pub fn at(self, name: &str) -> Self {
        let name = shortened(name.into());
        Self { detail: format!("{name}: {}", self.detail), field: Some(name), ..self }
    }

    /// If the field `ours` is at fault, calls it by the name that an API has for it.
    #[must_use]
    pub fn renamed(mut self, ours: &str, theirs: &str) -> Self {
        self.field
            .iter_mut()
            .filter(|field| *field == ours)
            .for_each(|field| *field = theirs.into());
        if let Some(cause) = self.detail.strip_prefix(&format!("{ours}: ")) {
            self.detail = format!("{theirs}: {cause}");
        }
        self
    }
}

fn shortened(text: String) -> String {
    if text.len() <= TEXT_MAX_BYTES {
        return text;
    }
    format!("{}…", &text[..text.floor_char_boundary(TEXT_MAX_BYTES)])
}

impl From<FieldError> for Error {
    fn from(error: FieldError) -> Self {
        Self::field(error.field, error.cause)
    }
}

impl From<LaneFull> for Error {
    fn from(_: LaneFull) -> Self {
        Self::unavailable("the server has too much of this work waiting; try again")
    }
}

impl From<Unavailable> for Error {
    fn from(cause: Unavailable) -> Self {
        Self::unavailable(cause)
    }
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        Unavailable::from(error).into()
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let field = match refusal {
            Refusal::AliasTaken
            | Refusal::AliasRetired
            | Refusal::CaseConflict
            | Refusal::AddressTaken
            | Refusal::AddressInDoubt
            | Refusal::AddressBlocked
            | Refusal::AliasTrashed
            | Refusal::AddressOfPattern
            | Refusal::AddressOfFile
            | Refusal::AddressForAdmins
            | Refusal::AddressReserved => Some("alias"),
            Refusal::TargetExists(_) | Refusal::TargetBanned => Some("url"),
            Refusal::UnknownDomain => Some("domain"),
            _ => None,
        };
        let existing =
            if let Refusal::TargetExists(code) = &refusal { Some(code.clone()) } else { None };
        Self { field: field.map(String::from), existing, ..Self::new(refusal.kind(), refusal) }
    }
}
