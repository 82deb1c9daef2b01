//! The record of who changed what. It never holds a target, a key or a password.

use tracing::info;

use super::shortener::host_name;
use crate::api::Call;
use crate::link::{Host, KeyId, Link};

/// Keeps a batch's lines few, and each short enough for a journal.
const CODES_PER_LINE: usize = 64;

pub(crate) fn link(call: &Call, action: &str, link: &Link) {
    let view = call.app.store.view();
    let (domain, code) = (host_name(view.catalog(), link.domain), link.code.as_str());
    let (owner, key_id) = (call.caller.owner(), call.caller.key_id());
    info!(target: "audit", action, domain, code, owner, key_id, client = %call.address, "link changed");
}

/// Codes are joined by `#`, which none can hold.
pub(crate) fn links<'a>(call: &Call, action: &str, links: impl Iterator<Item = &'a Link>) {
    let view = call.app.store.view();
    let (owner, key_id) = (call.caller.owner(), call.caller.key_id());
    let mut links: Vec<_> = links.collect();
    links.sort_by_key(|link| link.domain);
    for line in
        links.chunk_by(|a, b| a.domain == b.domain).flat_map(|run| run.chunks(CODES_PER_LINE))
    {
        let domain = host_name(view.catalog(), line[0].domain);
        let codes = line.iter().map(|link| link.code.as_str()).collect::<Vec<_>>().join("#");
        info!(target: "audit", action, domain, codes, owner, key_id, client = %call.address, "links changed");
    }
}

pub(crate) fn key(call: &Call, action: &str, id: KeyId) {
    let (owner, key_id) = (call.caller.owner(), call.caller.key_id());
    info!(target: "audit", action, id, owner, key_id, client = %call.address, "key changed");
}

pub(crate) fn domain(call: &Call, action: &str, host: &Host) {
    let (domain, owner, key_id) = (host.as_str(), call.caller.owner(), call.caller.key_id());
    info!(target: "audit", action, domain, owner, key_id, client = %call.address, "domain changed");
}
