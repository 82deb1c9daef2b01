//! Makes a request into a call of its route, and runs that.

use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::{Answer, Call, Route};
use crate::http::OwnedRequest;
use crate::limits::TAGS_MAX;
use crate::service::{Caller, Error, Shortener};

impl Route {
    /// Decodes the path and the query of a request for this route.
    pub(super) fn call(
        &self,
        shortener: Arc<Shortener>,
        caller: Caller,
        request: OwnedRequest,
        is_tls: bool,
    ) -> Result<Call, Error> {
        let [segment, tail] = self.segments(&request.path).unwrap_or_default().map(decode_segment);
        let (segment, tail) = (segment?, tail?);
        let query = decode_query(request.query.as_deref().unwrap_or_default(), self)?;
        Ok(Call { shortener, caller, request, is_tls, segment, tail, query })
    }

    /// Runs the handler in the route's lane.
    pub(super) async fn run(&self, call: Call) -> Answer {
        call.shortener.enter(self.lane, &call.caller).await?;
        (self.handler)(call).await
    }
}

fn decode_segment(segment: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(segment).decode_utf8();
    decoded.map(String::from).map_err(|_| Error::invalid("the path is not UTF-8"))
}

/// A misspelt parameter would silently change what a call means, so the API's own routes refuse it.
fn decode_query(query: &str, route: &Route) -> Result<Vec<(String, String)>, Error> {
    let (is_strict, declared) = (route.path.starts_with("/api/v1/"), &route.description.parameters);
    let mut pairs: Vec<(String, String)> = Vec::new();
    // The number of pairs is thus bounded, however long the query.
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let known = declared.iter().find(|known| known.place == "query" && known.name == name);
        let earlier = pairs.iter().filter(|(earlier, _)| *earlier == name).count();
        if known.is_some_and(|it| it.is_list) && earlier == TAGS_MAX {
            return Err(Error::field(&name, format_args!("can be given at most {TAGS_MAX} times")));
        }
        let (is_known, is_repeated) =
            (known.is_some(), earlier > 0 && !known.is_some_and(|it| it.is_list));
        match (is_known, is_repeated) {
            (false, _) if is_strict => {
                return Err(Error::field(&name, "is not a parameter of this route"));
            }
            (true, true) if is_strict => return Err(Error::field(&name, "is given twice")),
            // An empty one counts as absent, so a later one may still give its value.
            (true, false) if is_strict || !value.is_empty() => {
                pairs.push((name.into(), value.into()))
            }
            _ => {}
        }
    }
    Ok(pairs)
}
