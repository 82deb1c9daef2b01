//! Packs classified events into batches for the spool. Addresses are truncated here, before they
//! reach any disk.

use std::fmt::Write;
use std::net::IpAddr;
use std::sync::Arc;

use crossbeam::channel::Sender;
use rustc_hash::FxHashMap;

use super::row::{ClickRow, OpenBatch, SealedBatch};
use crate::analytics::LinkLookup;
use crate::analytics::ring::ClickEvent;
use crate::visitor::{Agent, BROWSERS, DEVICES, SYSTEMS};

/// How much of a visitor's address the sinks get.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum AddressDetail {
    /// The /24 of an IPv4 address, the /48 of an IPv6 one
    #[default]
    Truncated,
    /// The whole address
    Full,
    /// No address
    None,
}

impl AddressDetail {
    fn apply(self, address: IpAddr) -> Option<IpAddr> {
        let prefix = if address.is_ipv4() { 24 } else { 48 };
        match self {
            Self::Truncated => Some(ipnet::IpNet::new(address, prefix).ok()?.network()),
            Self::Full => Some(address),
            Self::None => None,
        }
    }
}

pub struct Exporter {
    addresses: AddressDetail,
    lookup: Arc<dyn LinkLookup>,
    spool: Sender<SealedBatch>,
    batch: OpenBatch,
    /// Host names by domain number. Cleared after each batch, since a domain can be renamed.
    domains: FxHashMap<u32, String>,
    address: String,
}

impl Exporter {
    pub fn new(
        addresses: AddressDetail,
        lookup: Arc<dyn LinkLookup>,
        spool: Sender<SealedBatch>,
    ) -> Self {
        let (batch, domains, address) = Default::default();
        Self { addresses, lookup, spool, batch, domains, address }
    }

    /// Adds an event's row. The country, referrer and user agent are taken from `known`.
    pub(in crate::analytics) fn add(&mut self, event: &ClickEvent, agent: Agent, known: ClickRow) {
        self.address.clear();
        if let Some(address) = event.address.and_then(|address| self.addresses.apply(address)) {
            write!(self.address, "{address}").expect("a string takes any text");
        }
        let domain = self.domains.entry(event.domain);
        self.batch.push(ClickRow {
            time: event.time,
            link_id: event.link,
            domain: domain.or_insert_with(|| self.lookup.domain(event.domain).unwrap_or_default()),
            code: &String::from_utf8_lossy(event.code),
            kind: agent.kind.name(),
            address: &self.address,
            browser: BROWSERS[usize::from(agent.browser)],
            system: SYSTEMS[usize::from(agent.system)],
            device: DEVICES[usize::from(agent.device)],
            ..known
        });
        if self.batch.is_full() {
            self.send_batch();
        }
    }

    pub fn send_batch(&mut self) {
        if !self.batch.is_empty() {
            let batch = std::mem::take(&mut self.batch).seal();
            self.spool.send(batch).expect("the spool's thread outlives the exporter");
            self.domains.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_lose_their_host_part_unless_asked_for() {
        let apply =
            |mode: AddressDetail, text: &str| Some(mode.apply(text.parse().ok()?)?.to_string());
        assert_eq!(apply(AddressDetail::Truncated, "192.0.2.77").unwrap(), "192.0.2.0");
        assert_eq!(apply(AddressDetail::Truncated, "2001:db8:1:2::9").unwrap(), "2001:db8:1::");
        assert_eq!(apply(AddressDetail::Full, "192.0.2.77").unwrap(), "192.0.2.77");
        assert_eq!(apply(AddressDetail::None, "192.0.2.77"), None);
    }
}
