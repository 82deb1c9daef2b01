//! One line of the access log: its encoding in the ring buffer, and its text and JSON forms.

use std::borrow::Cow;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv6Addr};

use crate::sys::varint::{self, take_array};

/// Longer fields are cut here.
const FIELD_MAX_BYTES: usize = 1024;
const FIELDS: usize = 5;
pub const ENTRY_MAX_BYTES: usize = 8 + 16 + 2 + FIELDS * (2 + FIELD_MAX_BYTES);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Json,
}

/// One request and its reply.
pub struct LogEntry<'a> {
    pub unix_millis: u64,
    pub client: IpAddr,
    pub status: u16,
    /// The method, host, path, referrer and user agent.
    pub fields: [&'a [u8]; FIELDS],
}

impl<'a> LogEntry<'a> {
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        let client = match self.client {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        bytes.extend(self.unix_millis.to_le_bytes());
        bytes.extend(client.octets());
        bytes.extend(self.status.to_le_bytes());
        for field in self.fields {
            varint::put_bytes(bytes, &field[..field.len().min(FIELD_MAX_BYTES)]);
        }
    }

    /// Takes an entry off the front of `bytes`.
    pub fn decode(bytes: &mut &'a [u8]) -> Option<Self> {
        let unix_millis = u64::from_le_bytes(take_array(bytes)?);
        let client = Ipv6Addr::from(take_array::<16>(bytes)?).to_canonical();
        let status = u16::from_le_bytes(take_array(bytes)?);
        let mut fields: [&[u8]; FIELDS] = Default::default();
        for field in &mut fields {
            *field = varint::take_bytes(bytes)?;
        }
        Some(Self { unix_millis, client, status, fields })
    }

    pub fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        let Self { client, status, .. } = self;
        let [method, host, path, referrer, agent] = self.fields;
        let referrer = without_credentials(referrer);
        let fields = [method, host, path, &referrer, agent];
        let time = jiff::Timestamp::from_millisecond(self.unix_millis as i64).unwrap_or_default();
        if format == Format::Text {
            let [method, host, path, referrer, agent] = fields.map(<[u8]>::escape_ascii);
            write!(out, r#"{time:.3} {client} {status} {method} "{host}" "{path}" "#)?;
            return writeln!(out, r#""{referrer}" "{agent}""#);
        }
        write!(out, r#"{{"time":"{time:.3}","client":"{client}","status":{status}"#)?;
        let names = ["method", "host", "path", "referrer", "user_agent"];
        for (name, field) in names.into_iter().zip(fields) {
            write!(out, r#","{name}":"#)?;
            let text = match field.is_ascii() {
                true => String::from_utf8_lossy(field),
                false => Cow::Owned(field.escape_ascii().to_string()),
            };
            serde_json::to_writer(&mut *out, &text)?;
        }
        out.write_all(b"}\n")
    }
}

/// Removes a URL's user name and password. Browsers omit them from a referrer, but scripts may not.
fn without_credentials(url: &[u8]) -> Cow<'_, [u8]> {
    let start = memchr::memmem::find(url, b"//").map_or(url.len(), |slashes| slashes + 2);
    let (scheme, rest) = url.split_at(start);
    let authority = &rest[..memchr::memchr(b'/', rest).unwrap_or(rest.len())];
    match memchr::memrchr(b'@', authority) {
        Some(at) => Cow::Owned([scheme, &rest[at + 1..]].concat()),
        None => Cow::Borrowed(url),
    }
}
