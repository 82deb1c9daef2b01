//! HTTP/1.1's parser and framing.

mod body;
mod head;
mod reply;

pub(super) use body::BodyReader;
pub(super) use head::{BodyFraming, reparse_head};
pub use head::{Head, parse_head};
pub(super) use reply::{ReplyFraming, ReplyWriter, STATUS_LINE_START};
