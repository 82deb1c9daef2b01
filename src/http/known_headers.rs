//! The headers that are picked out of every request, in any version of HTTP.

use super::RequestError;

/// The headers that the engine or a redirect acts on.
#[derive(Default)]
pub(super) struct KnownHeaders<'a> {
    pub host: Option<&'a [u8]>,
    pub length: Option<&'a [u8]>,
    pub coding: Option<&'a [u8]>,
    pub user_agent: &'a [u8],
    pub referer: &'a [u8],
    pub prefetch: bool,
    pub close: bool,
    pub keep_alive: bool,
    pub expects_continue: bool,
}

impl<'a> KnownHeaders<'a> {
    #[inline(always)]
    pub fn record(&mut self, name: &str, value: &'a [u8]) -> Result<(), RequestError> {
        let once = |field: &mut Option<&'a [u8]>, detail| match field.replace(value) {
            None => Ok(()),
            Some(_) => Err(RequestError::bad(detail)),
        };
        let name = name.as_bytes();
        match name.len() {
            4 if eq_lower(name, b"host") => once(&mut self.host, "Host is repeated")?,
            6 if eq_lower(name, b"expect") => self.record_expectation(value)?,
            7 if eq_lower(name, b"referer") => self.referer = value,
            10 if eq_lower(name, b"user-agent") => self.user_agent = value,
            10 if eq_lower(name, b"connection") => self.record_connection(value),
            14 if eq_lower(name, b"content-length") => {
                once(&mut self.length, "Content-Length is repeated")?;
            }
            17 if eq_lower(name, b"transfer-encoding") => {
                once(&mut self.coding, "Transfer-Encoding is repeated")?;
            }
            5 if eq_lower(name, b"x-moz") => self.record_purpose(value),
            7 if eq_lower(name, b"purpose") => self.record_purpose(value),
            9 if eq_lower(name, b"x-purpose") => self.record_purpose(value),
            11 if eq_lower(name, b"sec-purpose") => self.record_purpose(value),
            _ => {}
        }
        Ok(())
    }

    fn record_connection(&mut self, value: &[u8]) {
        if eq_lower(value, b"keep-alive") {
            self.keep_alive = true;
            return;
        }
        for option in value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
            self.close |= eq_lower(option, b"close");
            self.keep_alive |= eq_lower(option, b"keep-alive");
        }
    }

    fn record_expectation(&mut self, value: &[u8]) -> Result<(), RequestError> {
        self.expects_continue = eq_lower(value, b"100-continue");
        let unknown = RequestError { status: 417, detail: "Expect can only be 100-continue" };
        if self.expects_continue { Ok(()) } else { Err(unknown) }
    }

    fn record_purpose(&mut self, value: &[u8]) {
        let purposes = value.split(|byte| b",;".contains(byte)).map(<[u8]>::trim_ascii);
        for purpose in purposes {
            self.prefetch |= eq_lower(purpose, b"prefetch") || eq_lower(purpose, b"preview");
        }
    }
}

/// Whether `text` equals `lower`, ignoring case. Having no early exit lets it be vectorised.
#[inline]
pub(super) fn eq_lower<const N: usize>(text: &[u8], lower: &[u8; N]) -> bool {
    let difference = |sum, (a, b): (&u8, &u8)| sum | (a.to_ascii_lowercase() ^ b);
    text.len() == N && text.iter().zip(lower).fold(0, difference) == 0
}

/// Parses `Content-Length`. A number beyond 64 bits saturates, and is then rejected as too large.
pub(super) fn content_length(digits: &[u8]) -> Result<u64, RequestError> {
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(RequestError::bad("Content-Length is not one decimal number"));
    }
    let shift_in =
        |sum: u64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
    Ok(digits.iter().fold(0, shift_in))
}
