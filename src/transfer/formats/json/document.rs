//! Walks a JSON document to its lists of links, holding one link at a time.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::object::{JsonObject, ObjectReader, is_list_key, syntax_error, too_many_keys};
use crate::transfer::ReadError;
use crate::transfer::error::quoted;
use crate::transfer::limits::{JSON_KEYS_MAX_BYTES, LINE_MAX_BYTES};
use crate::transfer::text::{TextFile, TextReader};

/// How many items without a URL, at the start of a list, are remembered to be reported as bad.
const LEADING_ITEMS_MAX: usize = 10_000;

/// With `is_sequence`, each top-level value is a link itself.
pub fn read(
    text: &TextFile,
    objects: ObjectReader<'_>,
    is_sequence: bool,
) -> Result<(), ReadError> {
    let position = &Position { line: Cell::new(1), value_bytes: Cell::new(0) };
    let mut walker = DocumentWalker {
        objects,
        position,
        total: 0,
        has_list: is_sequence,
        list_key: None,
        failure: None,
    };
    let mut json =
        serde_json::Deserializer::from_reader(CountingReader { input: text.reader(), position });
    // Pages of an API that were joined are one document after another.
    while json.end().is_err() {
        let result = if is_sequence {
            Box::<RawValue>::deserialize(&mut json).and_then(|link| walker.read_link(&link))
        } else {
            ValueVisitor { walker: &mut walker, key: "data" }.deserialize(&mut json)
        };
        if let Err(error) = result {
            return Err(walker.failure.take().unwrap_or_else(|| match error.is_io() {
                true => ReadError::line(position.line.get(), io::Error::from(error).to_string()),
                false => ReadError::line(error.line() as u64, syntax_error(&error)),
            }));
        }
        position.end_value();
    }
    walker.finish()
}

/// How far the parser has read.
struct Position {
    line: Cell<u64>,
    /// The bytes since the last key or value ended, all of which the parser may be holding.
    value_bytes: Cell<usize>,
}

impl Position {
    fn end_value(&self) {
        self.value_bytes.set(0);
    }
}

struct CountingReader<'a> {
    input: BufReader<TextReader<'a>>,
    position: &'a Position,
}

impl Read for CountingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Position { line, value_bytes } = self.position;
        if value_bytes.get() > LINE_MAX_BYTES {
            return Err(io::Error::other("a JSON value is longer than 4 MiB"));
        }
        let count = self.input.read(buffer)?;
        value_bytes.set(value_bytes.get() + count);
        let line_feeds = buffer[..count].iter().filter(|byte| **byte == b'\n').count();
        line.set(line.get() + line_feeds as u64);
        Ok(count)
    }
}

struct DocumentWalker<'a, 'b> {
    objects: ObjectReader<'a>,
    position: &'b Position,
    /// How many links the document says there are, on all of its pages.
    total: u64,
    has_list: bool,
    /// The key of the first list that gave a link.
    list_key: Option<String>,
    /// Our own error, kept here because serde can return only its own type.
    failure: Option<ReadError>,
}

impl DocumentWalker<'_, '_> {
    fn read_link<E: de::Error>(&mut self, link: &RawValue) -> Result<(), E> {
        self.read_link_at(self.line_of(link), link.get())
    }

    /// Returns the line on which the value that has just been read starts.
    fn line_of(&self, value: &RawValue) -> u64 {
        self.position.line.get() - value.get().matches('\n').count() as u64
    }

    fn read_link_at<E: de::Error>(&mut self, line: u64, json: &str) -> Result<(), E> {
        self.has_list = true;
        self.objects.read_object(line, json).map_err(|failure| {
            self.failure = Some(failure);
            E::custom("stopped")
        })
    }

    /// Warns of a second list with URLs, which may be an API's addresses of its pages.
    fn note_list(&mut self, key: &str) {
        let first = self.list_key.get_or_insert_with(|| key.into());
        if first != key {
            let text = format!("{} is read as links, as well as {}", quoted(key), quoted(first));
            self.objects.handler.warn(None, &text);
        }
    }

    fn is_link(&self, item: &RawValue) -> bool {
        serde_json::from_str::<JsonObject<'_>>(item.get())
            .is_ok_and(|o| o.is_link(self.objects.options))
    }

    fn finish(self) -> Result<(), ReadError> {
        let (count, total) = (self.objects.count, self.total);
        if !self.has_list {
            let cause =
                "found no list of objects with a URL; give the key's name with --url-column";
            return Err(ReadError::file(cause));
        }
        if total > count {
            let text =
                format!("the file holds {count} of {total} links; fetch the other pages too");
            self.objects.handler.warn(None, &text);
        }
        Ok(())
    }
}

/// Visits any value of the document, which is under `key`.
struct ValueVisitor<'w, 'a, 'b> {
    walker: &'w mut DocumentWalker<'a, 'b>,
    key: &'w str,
}

impl<'de> DeserializeSeed<'de> for ValueVisitor<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueVisitor<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut is_list = is_list_key(self.key);
        self.walker.has_list |= is_list;
        // Until an item has a URL, this may be a list of anything.
        let mut leading_lines = Vec::new();
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            self.walker.position.end_value();
            is_list = is_list || self.walker.is_link(&item);
            if is_list {
                self.walker.note_list(self.key);
                leading_lines
                    .drain(..)
                    .try_for_each(|line| self.walker.read_link_at(line, "{}"))?;
                self.walker.read_link(&item)?;
            } else if leading_lines.len() < LEADING_ITEMS_MAX {
                leading_lines.push(self.walker.line_of(&item));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key.len() > JSON_KEYS_MAX_BYTES {
                return Err(de::Error::custom(too_many_keys()));
            }
            // YOURLS numbers its links: `link_1`, `link_2`.
            if key.strip_prefix("link_").is_some_and(|number| number.parse::<u64>().is_ok()) {
                self.walker.read_link(&map.next_value::<Box<RawValue>>()?)?;
            } else {
                map.next_value_seed(ValueVisitor { walker: self.walker, key: &key })?;
            }
            self.walker.position.end_value();
        }
        Ok(())
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        if matches!(self.key, "total" | "totalItems" | "total_links") {
            self.walker.total = self.walker.total.max(number);
        }
        Ok(())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        text.parse().map_or(Ok(()), |number| self.visit_u64(number))
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}
