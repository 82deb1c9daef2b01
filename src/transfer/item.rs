//! What reading a file gives, whatever its format.

use super::ReadError;
use crate::link::fields::LinkInput;

#[derive(Debug)]
pub enum FileItem<'a> {
    Link(&'a LinkInput),
    /// Where a domain's `/` leads. Only the link's target and domain count.
    Root(&'a LinkInput),
    /// Why the line gives no link.
    Bad(String),
}

/// Receives a file's items in order. One line may give several.
pub trait ItemHandler {
    fn item(&mut self, line: u64, item: FileItem<'_>) -> Result<(), ReadError>;
    /// Reports something that is imported, but perhaps not as the user expects.
    fn warn(&mut self, line: Option<u64>, text: &str);
}
