//! What reading a file gives, whatever its format.

use super::ReadError;
use crate::link::fields::{LinkInput, Patch};
use crate::pattern::PatternJson;

/// Where in the file an item comes from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    pub line: u64,
    /// The row's own columns by name, if the file has names and the options ask for them.
    pub cells: &'a [(&'a str, &'a str)],
}

impl Origin<'_> {
    pub fn line(line: u64) -> Self {
        Self { line, cells: &[] }
    }
}

#[derive(Debug)]
pub enum FileItem<'a> {
    Link(&'a LinkInput, Corrected),
    /// Where a domain's `/` leads. Only the link's target and domain count, unless there is a
    /// pattern, which would keep its status and its query too.
    Root(&'a LinkInput, Option<&'a PatternJson>),
    /// Patterns come after all links, each domain's in the order in which they are to be tried.
    Pattern(&'a FilePattern),
    /// A domain serves another host too.
    Host {
        domain: &'a str,
        host: &'a str,
    },
    /// Why the line gives nothing, and which link it was meant to be.
    Bad(String, BadAddress<'a>),
}

#[derive(Clone, Debug)]
pub struct FilePattern {
    /// `None` for the default domain.
    pub domain: Option<String>,
    pub pattern: PatternJson,
    /// The code that it would have had as a link, and whether that would have forwarded paths.
    pub code: Option<String>,
    pub forwards_path: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum BadAddress<'a> {
    Unknown,
    Link {
        domain: Option<&'a str>,
        code: &'a str,
    },
    /// The row cannot ever have been imported.
    None,
}

/// The settings of a link that version 0.1.0 read otherwise from the same row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Corrected {
    pub status: bool,
    pub forward_query: bool,
    pub ignore_case: bool,
    /// It dropped the slash at the end of the target.
    pub target_slash: bool,
    /// It had no `query_merge` and no `exact_path`.
    pub new_fields: bool,
}

impl Corrected {
    /// Makes a link what version 0.1.0 made of its row, with this `--status`.
    pub fn undo(self, link: &mut LinkInput, status: Option<u16>) {
        if self.status {
            link.redirect_status = status.into();
        }
        if self.forward_query {
            link.forward_query = Patch::Absent;
        }
        if self.ignore_case {
            link.ignore_case = Patch::Absent;
        }
        if let (true, Patch::Set(url)) = (self.target_slash, &mut link.url) {
            url.pop();
        }
        if self.new_fields {
            (link.query_merge, link.exact_path) = (Patch::Absent, Patch::Absent);
        }
    }
}

/// Receives a file's items in order. One line may give several.
pub trait ItemHandler {
    fn item(&mut self, origin: Origin<'_>, item: FileItem<'_>) -> Result<(), ReadError>;
    /// Reports something that is imported, but perhaps not as the user expects.
    fn warn(&mut self, line: Option<u64>, text: &str);
}
