//! The fields of a body or a query, read as loosely as Shlink reads them.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::api::Call;
use crate::api::compat::form::Form;
use crate::api::json::in_plain_words;
use crate::link::fields::{JsonTime, Patch};
use crate::service::Error;
use crate::wire::shlink::parse_time;

pub(super) struct Input(Map<String, Value>);

impl Input {
    pub fn of_query(call: &Call) -> Result<Self, Error> {
        Form::of_query(&call.request.as_request()).map(Self::of_form)
    }

    /// The body is a JSON object, or a form.
    pub fn of_body(call: &Call) -> Result<Self, Error> {
        let request = call.request.as_request();
        let names_form = request
            .header("content-type")
            .is_some_and(|it| memchr::memmem::find(it, b"form-").is_some());
        match names_form && !request.body.trim_ascii_start().starts_with(b"{") {
            true => Form::default().with_body(&request).map(Self::of_form),
            false => call.json().map(Self),
        }
    }

    /// `tags[]` and `tags[0]` add to the list `tags`.
    fn of_form(Form(pairs): Form) -> Self {
        let mut fields = Map::new();
        for (name, value) in pairs {
            match name.split_once('[').map(|(list, _)| fields.entry(list).or_insert(json!([]))) {
                Some(Value::Array(items)) => items.push(value.into()),
                Some(other) => *other = json!([value]),
                None => drop(fields.insert(name, value.into())),
            }
        }
        Self(fields)
    }

    /// An empty text is null. A text may stand for a number, a switch, or a list of one.
    pub fn patch<T: DeserializeOwned>(&mut self, name: &str) -> Result<Patch<T>, Error> {
        let value = match self.0.remove(name) {
            None => return Ok(Patch::Absent),
            Some(value) if value.is_null() || value == "" => return Ok(Patch::Null),
            Some(value) => value,
        };
        let from_text = || {
            let text = value.as_str()?;
            serde_json::from_str(text).or_else(|_| T::deserialize(json!([text]))).ok()
        };
        let read = T::deserialize(&value).or_else(|cause| from_text().ok_or(cause));
        read.map(Patch::Set).map_err(|cause| Error::field(name, in_plain_words(&cause.to_string())))
    }

    pub fn get<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Error> {
        Ok(if let Patch::Set(value) = self.patch(name)? { Some(value) } else { None })
    }

    pub fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Error> {
        self.get(name)?.ok_or_else(|| Error::field(name, "is required"))
    }

    pub fn time(&mut self, name: &str) -> Result<Patch<JsonTime>, Error> {
        Ok(match self.patch::<String>(name)? {
            // An unescaped plus, as in an offset, arrives as a space.
            Patch::Set(text) => {
                let time = parse_time(&text).or_else(|_| parse_time(&text.replace(' ', "+")));
                Patch::Set(time.map_err(|cause| Error::field(name, cause))?)
            }
            Patch::Null => Patch::Null,
            Patch::Absent => Patch::Absent,
        })
    }

    /// Returns `domain` without a port, or `None` for the default domain.
    pub fn domain(&mut self) -> Result<Option<String>, Error> {
        let name = self.get::<String>("domain")?.filter(|name| name != "DEFAULT");
        let host = |name: &str| Some(name.parse::<http::uri::Authority>().ok()?.host().to_owned());
        Ok(name.map(|name| host(&name).unwrap_or(name)))
    }

    /// Returns `orderBy` as one of `fields`, and whether it is descending.
    pub fn order<T: Copy>(&mut self, fields: &[(&str, T)]) -> Result<Option<(T, bool)>, Error> {
        let Some(text) = self.get::<String>("orderBy")? else { return Ok(None) };
        let (name, direction) = text.split_once('-').unwrap_or((&text, "ASC"));
        let field = fields
            .iter()
            .find(|(known, _)| *known == name)
            .filter(|_| ["ASC", "DESC"].contains(&direction));
        let names = Vec::from_iter(fields.iter().map(|(name, _)| *name)).join(", ");
        let wrong = || {
            Error::field("orderBy", format_args!("must be one of {names}, and then -ASC or -DESC"))
        };
        Ok(Some((field.ok_or_else(wrong)?.1, direction == "DESC")))
    }

    /// Refuses any field that has not been read and that asks for something, unless it is `ignored`.
    pub fn finish(self, ignored: &[&str]) -> Result<(), Error> {
        let is_off = |value: &Value| {
            value.is_null() || *value == false || *value == "" || *value == json!([])
        };
        let asks =
            |value: &Value| value.as_object().map_or(!is_off(value), |it| !it.values().all(is_off));
        match self.0.iter().find(|(name, value)| asks(value) && !ignored.contains(&name.as_str())) {
            Some((name, _)) => Err(Error::field(name, "has no counterpart here")),
            None => Ok(()),
        }
    }
}

/// A page that a query asks for.
pub(super) struct Paging {
    page: u64,
    /// `None` for all.
    size: Option<u64>,
}

impl Paging {
    pub fn of(query: &mut Input, default_size: i64) -> Result<Self, Error> {
        let page = query.get::<i64>("page")?.unwrap_or(1).max(1).unsigned_abs();
        match query.get("itemsPerPage")?.unwrap_or(default_size) {
            0 => Err(Error::field("itemsPerPage", "must be at least 1, or -1 for all")),
            size => Ok(Self { page, size: u64::try_from(size).ok() }),
        }
    }

    pub fn skip(&self) -> u64 {
        (self.page - 1).saturating_mul(self.take())
    }

    pub fn take(&self) -> u64 {
        self.size.unwrap_or(u64::MAX)
    }

    pub fn show(&self, data: Vec<Value>, total: u64) -> Value {
        let pagination = json!({
            "currentPage": self.page,
            "pagesCount": total.div_ceil(self.take()).max(1),
            "itemsPerPage": self.size.unwrap_or(total),
            "itemsInCurrentPage": data.len(),
            "totalItems": total,
        });
        let mut page = json!({"data": [], "pagination": pagination});
        page["data"] = data.into();
        page
    }
}
