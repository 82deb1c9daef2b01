//! The conditions of a rule or a pattern: as JSON, and in the stored form that a visit reads in place.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::visitor::{BROWSERS, DEVICES, Visitor};
use crate::limits::QUERY_CONDITIONS_MAX;
use crate::link::policy::TargetPolicy;
use crate::link::query;
use crate::link::time::JsonTime;
use crate::sys::tagged::{FieldReader, FieldValue, FieldWriter};
use crate::sys::varint;

// One field for each condition, the cheapest first.
const AFTER: u8 = 2;
const BEFORE: u8 = 4;
/// A byte for each item.
const DEVICE: u8 = 5;
/// Items with a length before each.
const LANGUAGE: u8 = 7;
/// Repeated: the name with its length, and then `=` and the value unless any will do.
const QUERY: u8 = 9;
/// Items with a length before each: the prefix length, and the address.
const NETWORK: u8 = 11;
/// Two bytes for each item.
const COUNTRY: u8 = 13;
/// A byte for each item.
const BROWSER: u8 = 15;

const LANGUAGE_MAX_BYTES: usize = 35;

/// All of these must hold. A list holds if any of its items does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Conditions")]
pub struct ConditionsJson {
    /// `ios`, `android`, `mobile`, `windows`, `macos`, `linux`, `chromeos` or `desktop`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Vec<String>>,
    /// Families, as in the stats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub browser: Option<Vec<String>>,
    /// ISO 3166 codes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub country: Option<Vec<String>>,
    /// Networks in CIDR form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Vec<String>>,
    /// Tags, held against the visitor's most preferred one. `de` covers `de-AT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<Vec<String>>,
    /// Parameters by name, each with its value or `true` for any.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub query: BTreeMap<String, QueryValue>,
    /// It holds from this second on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<JsonTime>,
    /// It no longer holds in this second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<JsonTime>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be a text, or true for any value")]
#[schemars(inline)]
pub enum QueryValue {
    Text(String),
    Any(bool),
}

impl ConditionsJson {
    /// Validates the conditions, and returns their stored form. An error starts with a field's name.
    pub fn encode(&self, policy: &dyn TargetPolicy) -> Result<Vec<u8>, String> {
        let Self { device, browser, country, network, language, query, after, before } = self;
        if after.zip(*before).is_some_and(|(after, before)| before.0 <= after.0) {
            return Err("before: must be later than after".into());
        }
        if country.is_some() && !policy.knows_countries() {
            return Err("country: this server cannot tell a visitor's country: start it with \
                        --geoip or --country-header"
                .into());
        }
        let mut out = Vec::new();
        let fields = &mut FieldWriter(&mut out);
        fields.number(AFTER, after.map(|time| time.0));
        fields.number(BEFORE, before.map(|time| time.0));
        fields.each(
            DEVICE,
            encode_list("device", device, |it, out| put_position(&DEVICES, it, out))?,
        );
        fields.each(LANGUAGE, encode_list("language", language, put_language)?);
        fields.each(QUERY, encode_query(query)?);
        fields.each(NETWORK, encode_list("network", network, put_network)?);
        fields.each(COUNTRY, encode_list("country", country, put_country)?);
        let put_browser = |name: &str, out: &mut Vec<u8>| put_position(&BROWSERS, name, out);
        fields.each(BROWSER, encode_list("browser", browser, put_browser)?);
        Ok(out)
    }
}

fn encode_list(
    name: &str,
    items: &Option<Vec<String>>,
    put: impl Fn(&str, &mut Vec<u8>) -> Result<(), String>,
) -> Result<Option<Vec<u8>>, String> {
    let Some(items) = items else { return Ok(None) };
    if items.is_empty() {
        return Err(format!("{name}: an empty list never holds"));
    }
    let mut out = Vec::new();
    for item in items {
        put(item, &mut out).map_err(|cause| format!("{name}: {item:?} {cause}"))?;
    }
    Ok(Some(out))
}

fn put_position(names: &[&str], item: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let position = names.iter().position(|name| name.eq_ignore_ascii_case(item));
    out.push(position.ok_or_else(|| format!("is not one of {}", names.join(", ")))? as u8);
    Ok(())
}

fn put_language(tag: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let is_subtag =
        |it: &str| (1..=8).contains(&it.len()) && it.bytes().all(|b| b.is_ascii_alphanumeric());
    if tag.len() > LANGUAGE_MAX_BYTES || !tag.split('-').all(is_subtag) {
        return Err("is not a language tag such as de or pt-BR".into());
    }
    varint::put_bytes(out, tag.as_bytes());
    Ok(())
}

fn put_network(text: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let network = network.map_err(|_| "is not a network such as 192.0.2.0/24")?;
    let address = match network.addr() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    varint::put_bytes(out, &[&[network.prefix_len()], &address[..]].concat());
    Ok(())
}

fn put_country(code: &str, out: &mut Vec<u8>) -> Result<(), String> {
    match code.to_ascii_uppercase().as_bytes() {
        b"UK" => return Err("is not an ISO code: the United Kingdom is GB".into()),
        code @ [b'A'..=b'Z', b'A'..=b'Z'] if !matches!(code, b"XX" | b"ZZ") => out.extend(code),
        _ => return Err("is not an ISO code of two letters".into()),
    }
    Ok(())
}

fn encode_query(wanted: &BTreeMap<String, QueryValue>) -> Result<Vec<Vec<u8>>, String> {
    if wanted.len() > QUERY_CONDITIONS_MAX {
        return Err(format!("query: can name at most {QUERY_CONDITIONS_MAX} parameters"));
    }
    let encode = |(name, value): (&String, &QueryValue)| {
        let mut out = Vec::new();
        varint::put_bytes(&mut out, name.as_bytes());
        match value {
            QueryValue::Text(text) => out.extend([b"=", text.as_bytes()].concat()),
            QueryValue::Any(true) => {}
            QueryValue::Any(false) => {
                return Err(format!("query: {name:?} must be a text or true"));
            }
        }
        Ok(out)
    };
    wanted.iter().map(encode).collect()
}

/// Conditions in their stored form. There are none if it is empty.
#[derive(Clone, Copy, Debug)]
pub struct Conditions<'a>(pub &'a [u8]);

impl Conditions<'_> {
    #[inline]
    pub fn hold(self, visitor: &impl Visitor) -> bool {
        FieldReader::new(self.0).all_fields(|tag, value| {
            let bytes = value.bytes();
            match tag {
                AFTER => visitor.now() >= value.number(),
                BEFORE => visitor.now() < value.number(),
                DEVICE => bytes.iter().any(|device| visitor.devices().has(*device)),
                LANGUAGE => items(bytes).any(|tag| covers(tag, visitor.language())),
                QUERY => has_parameter(visitor.query(), value),
                NETWORK => visitor.address().is_some_and(|address| {
                    networks(bytes).any(|network| network.contains(&address.to_canonical()))
                }),
                COUNTRY => visitor.country().is_some_and(|it| bytes.as_chunks().0.contains(&it)),
                BROWSER => bytes.contains(&visitor.browser()),
                _ => false,
            }
        })
    }

    /// Returns whether they hold for every visitor with this query, or `None` if that depends on the
    /// visitor.
    pub fn hold_for_query(self, query: &str) -> Option<bool> {
        let fields = FieldReader::new(self.0);
        match fields.all(QUERY).all(|wanted| has_parameter(query, wanted)) {
            true => fields.all_fields(|tag, _| tag == QUERY).then_some(true),
            false => Some(false),
        }
    }

    /// Returns how many parameters they look for. Each takes a pass over the visitor's query.
    pub fn parameters(self) -> usize {
        FieldReader::new(self.0).all(QUERY).count()
    }

    /// False if a later version wrote something here that this one does not know.
    pub fn are_known(self) -> bool {
        let are_below = |bytes: &[u8], end| bytes.iter().all(|it| usize::from(*it) < end);
        FieldReader::new(self.0).all_fields(|tag, value| match tag {
            DEVICE => are_below(value.bytes(), DEVICES.len()),
            BROWSER => are_below(value.bytes(), BROWSERS.len()),
            _ => [AFTER, BEFORE, LANGUAGE, QUERY, NETWORK, COUNTRY].contains(&tag),
        })
    }

    /// Returns `None` if there are no conditions.
    pub fn to_json(self) -> Option<ConditionsJson> {
        let fields = FieldReader::new(self.0);
        let bytes = |tag| fields.get(tag).map(FieldValue::bytes);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let named = |tag, names: &[&str]| {
            let name = |at: &u8| names.get(usize::from(*at)).map(ToString::to_string);
            bytes(tag).map(|positions| positions.iter().filter_map(name).collect())
        };
        let parameter = |field| match wanted_parameter(field) {
            (name, Some(value)) => (name.into(), QueryValue::Text(value.into())),
            (name, None) => (name.into(), QueryValue::Any(true)),
        };
        (!self.0.is_empty()).then(|| ConditionsJson {
            device: named(DEVICE, &DEVICES),
            browser: named(BROWSER, &BROWSERS),
            country: bytes(COUNTRY).map(|codes| codes.chunks(2).map(text).collect()),
            network: bytes(NETWORK).map(|it| networks(it).map(|it| it.to_string()).collect()),
            language: bytes(LANGUAGE).map(|tags| items(tags).map(text).collect()),
            query: fields.all(QUERY).map(parameter).collect(),
            after: fields.number(AFTER).map(JsonTime),
            before: fields.number(BEFORE).map(JsonTime),
        })
    }
}

fn items(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || varint::take_bytes(&mut bytes))
}

fn networks(bytes: &[u8]) -> impl Iterator<Item = IpNet> {
    items(bytes).filter_map(|item| {
        let (prefix, address) = item.split_first()?;
        let as_v6 = |_| <[u8; 16]>::try_from(address).map(IpAddr::from);
        IpNet::new(<[u8; 4]>::try_from(address).map(IpAddr::from).or_else(as_v6).ok()?, *prefix)
            .ok()
    })
}

/// Whether a language is `tag`, or one of its variants.
fn covers(tag: &[u8], language: &[u8]) -> bool {
    language.split_at_checked(tag.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(tag) && matches!(rest, [] | [b'-', ..])
    })
}

fn wanted_parameter(field: FieldValue<'_>) -> (&str, Option<&str>) {
    let mut bytes = field.bytes();
    let name = varint::take_bytes(&mut bytes).unwrap_or_default();
    let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
    (text(name), bytes.strip_prefix(b"=").map(text))
}

fn has_parameter(query: &str, wanted: FieldValue<'_>) -> bool {
    let (name, value) = wanted_parameter(wanted);
    query::parameters(query).any(|sent| {
        query::is(sent.name, name) && value.is_none_or(|value| query::is(sent.value, value))
    })
}
