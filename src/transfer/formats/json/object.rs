//! One JSON object as a row: its keys are the header and its values the cells.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::transfer::columns::{ColumnMap, header_score, normalize_name};
use crate::transfer::dialect::FileDialect;
use crate::transfer::limits::{JSON_KEYS_MAX, JSON_KEYS_MAX_BYTES, size};
use crate::transfer::raw_row::{Column, RawRow, RowHandler};
use crate::transfer::{ReadError, ReadOptions};

/// Shlink's API keeps limits and visits one level down.
const NESTED_KEYS: [&str; 2] = ["meta", "visitsSummary"];
/// Cloudflare's API keeps all of a redirect there.
const WRAPPER_KEY: &str = "redirect";
/// How many sets of keys are cached. A file whose objects leave out empty values has several.
const COLUMN_MAPS_MAX: usize = 64;

#[derive(serde::Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's keys, and its values as text: numbers as written, lists as JSON, null as empty.
pub struct JsonObject<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl JsonObject<'_> {
    pub fn is_link(&self, options: &ReadOptions) -> bool {
        let plain = self.0.iter().filter(|(_, value)| !value.starts_with(['[', '{']));
        let holds_links =
            self.0.iter().any(|(key, value)| is_list_key(key) && value.starts_with(['[', '{']));
        !holds_links && header_score(plain.map(|(key, _)| &**key), options).is_some()
    }
}

impl<'de> Deserialize<'de> for JsonObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor { is_nested: false })
    }
}

struct ObjectVisitor {
    is_nested: bool,
}

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = JsonObject<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object or a URL")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::with_capacity(24);
        while let Some((JsonString(key), value)) = map.next_entry::<_, &RawValue>()? {
            let json = value.get();
            if !self.is_nested
                && json.starts_with('{')
                && (key == WRAPPER_KEY || NESTED_KEYS.contains(&&*key))
            {
                let inner = serde_json::Deserializer::from_str(json)
                    .deserialize_map(Self { is_nested: true })
                    .map_err(serde::de::Error::custom)?;
                let name = |inner| {
                    if key == WRAPPER_KEY { inner } else { format!("{key}.{inner}").into() }
                };
                entries.extend(inner.0.into_iter().map(|(inner, value)| (name(inner), value)));
            } else {
                entries.push((key, text(json).map_err(serde::de::Error::custom)?));
            }
        }
        Ok(JsonObject(entries))
    }
}

fn text(json: &str) -> serde_json::Result<Cow<'_, str>> {
    match json {
        "null" => Ok("".into()),
        _ if json.starts_with('"') => serde_json::from_str(json).map(|JsonString(text)| text),
        _ => Ok(json.into()),
    }
}

pub struct ObjectReader<'a> {
    pub options: &'a ReadOptions,
    pub handler: &'a mut dyn RowHandler,
    pub count: u64,
    /// Whether the first object had a key for its code.
    first_has_code: Option<bool>,
    column_maps: Vec<(Vec<String>, Result<ColumnMap, String>)>,
}

impl<'a> ObjectReader<'a> {
    pub fn new(options: &'a ReadOptions, handler: &'a mut dyn RowHandler) -> Self {
        Self { options, handler, count: 0, first_has_code: None, column_maps: Vec::new() }
    }

    pub fn read_object(&mut self, line: u64, json: &str) -> Result<(), ReadError> {
        self.count += 1;
        if let (true, Ok(url)) = (json.starts_with('"'), text(json)) {
            let mut raw_row = RawRow::new(line, FileDialect::Plain);
            raw_row.set(Column::Url, url.trim());
            return self.handler.row(&raw_row);
        }
        let object: JsonObject<'_> = match serde_json::from_str(json) {
            Ok(object) => object,
            Err(error) => return self.handler.bad(line, syntax_error(&error)),
        };
        let key_bytes: usize = object.0.iter().map(|(key, _)| key.len()).sum();
        if object.0.len() > JSON_KEYS_MAX || key_bytes > JSON_KEYS_MAX_BYTES {
            return self.handler.bad(line, too_many_keys());
        }
        let index = self.column_map_index(&object);
        match &self.column_maps[index].1 {
            Ok(columns) => {
                let cells = object.0.iter().map(|(_, value)| &**value);
                let raw_row = columns.raw_row(line, cells, false);
                let has_code = raw_row.has_code_column();
                if *self.first_has_code.get_or_insert(has_code) != has_code {
                    self.handler
                        .warn(None, "some objects have no code, so they get generated ones");
                }
                self.handler.row(&raw_row)
            }
            Err(cause) => self.handler.bad(line, cause.clone()),
        }
    }

    fn column_map_index(&mut self, object: &JsonObject<'_>) -> usize {
        let keys = || object.0.iter().map(|(key, _)| &**key);
        if let Some(known) = self.column_maps.iter().position(|(names, _)| keys().eq(names)) {
            return known;
        }
        let columns = ColumnMap::from_names(&keys().collect::<Vec<_>>(), self.options);
        for warning in columns.iter().flat_map(|columns| &columns.warnings) {
            self.handler.warn(None, warning);
        }
        self.column_maps.truncate(COLUMN_MAPS_MAX - 1);
        self.column_maps.push((keys().map(String::from).collect(), columns));
        self.column_maps.len() - 1
    }
}

pub fn too_many_keys() -> String {
    let most = size(JSON_KEYS_MAX_BYTES as u64);
    format!("an object has more than {JSON_KEYS_MAX} keys, or more than {most} of keys")
}

/// Returns true for a key that holds a list of links, whatever its first item looks like.
pub fn is_list_key(key: &str) -> bool {
    ["data", "links", "shorturls", "urls", "redirects"].contains(&&*normalize_name(key))
}

/// Returns serde_json's message without its position, since we give the line ourselves.
pub fn syntax_error(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("not valid JSON: {}", message.split(" at line ").next().unwrap_or(&message))
}
