//! One JSON object as a row: its keys are the header and its values the cells.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::transfer::columns::{ColumnMap, header_score, simplify};
use crate::transfer::record::{Column, FileDialect, RawRow, RowHandler};
use crate::transfer::{ReadError, ReadOptions};

/// Shlink's API keeps limits and visits one level down.
const NESTED: [&str; 2] = ["meta", "visitsSummary"];
/// How many sets of keys are remembered; writers that leave out empty values have several.
const SHAPES_MAX: usize = 64;

#[derive(serde::Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

/// Values as text: a number keeps its spelling, a list stays JSON, and null is empty.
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
        deserializer.deserialize_map(JsonObject(Vec::with_capacity(24)))
    }
}

impl<'de> Visitor<'de> for JsonObject<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object or a URL")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Borrowed(key), value)) = map.next_entry::<_, &RawValue>()? {
            let json = value.get();
            if json.starts_with('{') && NESTED.contains(&&*key) {
                let inner: JsonObject<'_> =
                    serde_json::from_str(json).map_err(serde::de::Error::custom)?;
                self.0.extend(inner.0.into_iter().map(|(k, v)| (format!("{key}.{k}").into(), v)));
            } else {
                self.0.push((key, text(json).map_err(serde::de::Error::custom)?));
            }
        }
        Ok(self)
    }
}

fn text(json: &str) -> serde_json::Result<Cow<'_, str>> {
    match json {
        "null" => Ok("".into()),
        _ if json.starts_with('"') => serde_json::from_str(json).map(|Borrowed(text)| text),
        _ => Ok(json.into()),
    }
}

pub struct ObjectReader<'a> {
    pub options: &'a ReadOptions,
    pub handler: &'a mut dyn RowHandler,
    pub count: u64,
    /// Whether some object had a key for its code, and whether some had none.
    coded: (bool, bool),
    shapes: Vec<(Vec<String>, Result<ColumnMap, String>)>,
}

impl<'a> ObjectReader<'a> {
    pub fn new(options: &'a ReadOptions, handler: &'a mut dyn RowHandler) -> Self {
        Self { options, handler, count: 0, coded: (false, false), shapes: Vec::new() }
    }

    pub fn take(&mut self, line: u64, json: &str) -> Result<(), ReadError> {
        self.count += 1;
        if let (true, Ok(url)) = (json.starts_with('"'), text(json)) {
            let mut record = RawRow::new(line, FileDialect::Plain);
            record.set(Column::Url, url.trim());
            return self.handler.record(&record);
        }
        let object: JsonObject<'_> = match serde_json::from_str(json) {
            Ok(object) => object,
            Err(error) => return self.handler.bad(line, syntax_error(&error)),
        };
        let shape = self.shape(&object);
        match &self.shapes[shape].1 {
            Ok(columns) => {
                let cells = object.0.iter().map(|(_, value)| &**value);
                let record = columns.record(line, cells, false);
                let has_code = record.has_code_column;
                let coded = (self.coded.0 || has_code, self.coded.1 || !has_code);
                if std::mem::replace(&mut self.coded, coded) != coded && coded == (true, true) {
                    self.handler
                        .warn(None, "some objects have no code, so they get generated ones");
                }
                self.handler.record(&record)
            }
            Err(cause) => self.handler.bad(line, cause.clone()),
        }
    }

    fn shape(&mut self, object: &JsonObject<'_>) -> usize {
        let keys = || object.0.iter().map(|(key, _)| &**key);
        if let Some(known) = self.shapes.iter().position(|(names, _)| keys().eq(names)) {
            return known;
        }
        let columns = ColumnMap::named(&keys().collect::<Vec<_>>(), self.options);
        for warning in columns.iter().flat_map(|columns| &columns.warnings) {
            self.handler.warn(None, warning);
        }
        self.shapes.truncate(SHAPES_MAX - 1);
        self.shapes.push((keys().map(String::from).collect(), columns));
        self.shapes.len() - 1
    }
}

/// Keys whose list is one of links, whatever its first item looks like.
pub fn is_list_key(key: &str) -> bool {
    ["data", "links", "shorturls", "urls", "redirects"].contains(&&*simplify(key))
}

/// serde_json's message without its place, which is ours to give.
pub fn syntax_error(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("not valid JSON: {}", message.split(" at line ").next().unwrap_or(&message))
}
