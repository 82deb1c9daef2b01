//! JSON Lines, and JSON documents with a list of links somewhere inside. Both are streamed.

mod document;
mod object;

pub(super) use object::syntax_error;
use object::{JsonObject, ObjectReader};

use crate::transfer::raw_row::RowHandler;
use crate::transfer::text::TextFile;
use crate::transfer::{ReadError, ReadOptions};

#[derive(Clone, Copy)]
pub enum JsonLayout {
    Lines,
    /// Links one after another, each over several lines.
    Sequence,
    Document,
}

impl JsonLayout {
    pub fn of(head: &str, options: &ReadOptions) -> Self {
        let head = head.trim_start();
        let mut values = serde_json::Deserializer::from_str(head).into_iter::<JsonObject<'_>>();
        match values.next().and_then(Result::ok).filter(|first| first.is_link(options)) {
            Some(_) if head[..values.byte_offset()].contains('\n') => Self::Sequence,
            Some(_) => Self::Lines,
            None => Self::Document,
        }
    }

    pub fn read(
        self,
        text: &TextFile,
        options: &ReadOptions,
        handler: &mut dyn RowHandler,
    ) -> Result<(), ReadError> {
        let mut objects = ObjectReader::new(options, handler);
        match self {
            Self::Lines => text.each_line(|line, json| {
                if json.is_empty() { Ok(()) } else { objects.read_object(line, json) }
            }),
            Self::Sequence => document::read(text, objects, true),
            Self::Document => document::read(text, objects, false),
        }
    }
}
