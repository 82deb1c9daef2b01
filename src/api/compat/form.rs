//! The parameters of a request as PHP gathers them: from the query, and from a form in either encoding.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use url::form_urlencoded;

use crate::http::Request;
use crate::service::Error;
use crate::store::ErrorKind;

const PARAMETERS_MAX: usize = 128;
/// A worker reads it to find the key. It has room for the longest URL with every byte escaped.
const BODY_MAX_BYTES: usize = 100 << 10;

#[derive(Default)]
pub(super) struct Form(pub Vec<(String, String)>);

impl Form {
    pub fn of_query(request: &Request<'_>) -> Result<Self, Error> {
        let mut form = Self::default();
        form.add_encoded(request.query.unwrap_or_default().as_bytes()).map(|()| form)
    }

    /// Adds the request's body, whose values then win.
    pub fn with_body(mut self, request: &Request<'_>) -> Result<Self, Error> {
        if request.body.len() > BODY_MAX_BYTES {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format_args!("a form can have at most {} KiB", BODY_MAX_BYTES >> 10),
            ));
        }
        let media_type =
            String::from_utf8_lossy(request.header("content-type").unwrap_or_default());
        match multer::parse_boundary(&media_type) {
            Ok(boundary) if !request.body.is_empty() => self.add_parts(request.body, boundary)?,
            _ => self.add_encoded(request.body)?,
        }
        Ok(self)
    }

    /// Returns the last value of that name, without white space around it. An empty one counts as absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        let last = self.0.iter().rfind(|(found, _)| found == name);
        last.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
    }

    fn add(&mut self, name: &str, value: &str) -> Result<(), Error> {
        if self.0.len() == PARAMETERS_MAX {
            return Err(Error::invalid(format_args!(
                "a request can have at most {PARAMETERS_MAX} parameters"
            )));
        }
        self.0.push((name.into(), value.into()));
        Ok(())
    }

    fn add_encoded(&mut self, text: &[u8]) -> Result<(), Error> {
        form_urlencoded::parse(text).try_for_each(|(name, value)| self.add(&name, &value))
    }

    fn add_parts(&mut self, body: &[u8], boundary: String) -> Result<(), Error> {
        let whole = stream::iter([Ok::<_, Infallible>(Bytes::copy_from_slice(body))]);
        let mut parts = multer::Multipart::new(whole, boundary);
        let broken = || Error::invalid("the body is not whole multipart/form-data");
        // The body is all here, so nothing waits.
        while let Some(part) =
            parts.next_field().now_or_never().and_then(Result::ok).ok_or_else(broken)?
        {
            let name = part.name().unwrap_or_default().to_owned();
            self.add(&name, &part.text().now_or_never().and_then(Result::ok).ok_or_else(broken)?)?;
        }
        Ok(())
    }
}
