//! The free text on a link: title, tags, owner and labels.

use crate::limits::{LABEL_MAX_BYTES, OWNER_MAX_BYTES, TAG_MAX_BYTES, TAGS_MAX, TITLE_MAX_BYTES};

/// Each message is worded to follow a field's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TextError {
    #[error("must not be empty")]
    Empty,
    #[error("is too long: {bytes} bytes, where the limit is {limit}")]
    TooLong { bytes: usize, limit: usize },
    #[error("must not hold control characters")]
    Control,
    #[error("are too many: {0}, where the limit is {TAGS_MAX}")]
    TooManyTags(usize),
    #[error("has a tag that {0}")]
    Tag(Box<TextError>),
}

/// A title may hold any text, line breaks too; whatever shows it must escape it.
pub fn check_title(title: &str) -> Result<(), TextError> {
    check_length(title, TITLE_MAX_BYTES)
}

pub fn check_tags<S: AsRef<str>>(tags: &[S]) -> Result<(), TextError> {
    if tags.len() > TAGS_MAX {
        return Err(TextError::TooManyTags(tags.len()));
    }
    tags.iter()
        .try_for_each(|tag| check_name(tag.as_ref(), TAG_MAX_BYTES))
        .map_err(|cause| TextError::Tag(Box::new(cause)))
}

pub fn check_owner(owner: &str) -> Result<(), TextError> {
    check_name(owner, OWNER_MAX_BYTES)
}

/// Checks the name of a synced list, or an import key.
pub fn check_label(label: &str) -> Result<(), TextError> {
    check_name(label, LABEL_MAX_BYTES)
}

fn check_name(name: &str, limit: usize) -> Result<(), TextError> {
    if name.trim().is_empty() {
        Err(TextError::Empty)
    } else if name.contains(char::is_control) {
        Err(TextError::Control)
    } else {
        check_length(name, limit)
    }
}

fn check_length(text: &str, limit: usize) -> Result<(), TextError> {
    if text.len() > limit { Err(TextError::TooLong { bytes: text.len(), limit }) } else { Ok(()) }
}
