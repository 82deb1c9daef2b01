//! The metrics of HTTP/2 and HTTP/3.

use crate::sys::metrics::{self, Counter};

pub struct StreamCounters {
    pub http2_connections: Counter,
    pub http3_connections: Counter,
    pub floods: Counter,
    pub retries: Counter,
    pub early_answered: Counter,
    pub early_held: Counter,
}

impl StreamCounters {
    pub fn new() -> Self {
        let connections = |protocol| {
            let help = "Connections that began to speak HTTP/2 or HTTP/3.";
            metrics::counter("multiplexed_connections_total", help, &[("protocol", protocol)])
        };
        let early = |outcome| {
            let help = "Requests that came as early data, before the QUIC handshake had ended.";
            metrics::counter("early_requests_total", help, &[("outcome", outcome)])
        };
        let floods_help =
            "Connections closed for a flood of resets or of frames without a purpose.";
        let retries_help = "QUIC clients asked to prove their address first, because of load.";
        Self {
            http2_connections: connections("h2"),
            http3_connections: connections("h3"),
            floods: metrics::counter("connections_flooding_total", floods_help, &[]),
            retries: metrics::counter("quic_retries_total", retries_help, &[]),
            early_answered: early("answered"),
            early_held: early("held"),
        }
    }
}
