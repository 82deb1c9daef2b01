//! The `Date` header, which is formatted once a second.

use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

use crate::sys::clock::Time;

const YEAR_9999_SECS: u64 = 253_402_300_799;

/// `Date: Thu, 01 Jan 1970 00:00:00 GMT` and its line break.
pub struct DateLine([u8; 37]);

impl DateLine {
    pub fn of(now: Time) -> Self {
        let time = UNIX_EPOCH + Duration::from_secs(now.unix_secs().min(YEAR_9999_SECS));
        let mut line = [0; _];
        write!(&mut line[..], "Date: {}\r\n", httpdate::HttpDate::from(time))
            .expect("a date has a fixed length");
        Self(line)
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The line without its name and line break.
    pub fn value(&self) -> &[u8] {
        &self.0["Date: ".len()..self.0.len() - 2]
    }
}
