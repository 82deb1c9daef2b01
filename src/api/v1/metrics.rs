//! The metrics, for Prometheus.

use crate::api::{Allow, Call, Lane, Reply, Route};
use crate::http::Method;

pub fn routes() -> Vec<Route> {
    let serve = |_: &Call| {
        let text = crate::sys::metrics::render().into_bytes();
        Ok(Reply::bytes(200, "text/plain; version=0.0.4; charset=utf-8", text))
    };
    vec![
        Route::new(Method::Get, "/-/metrics", Allow::Metrics, Lane::Read, serve)
            .summary("getMetrics", "Metrics in Prometheus's text format")
            .returns_raw(200, "text/plain", "Every series"),
    ]
}
