//! The audit log: who changed what. It never holds a target, a key or a password.

use tracing::info;

use super::{Action, Caller, Event, Origin, Subject};
use crate::link::KeyId;
use crate::store::Catalog;

/// Keeps a batch's lines few, and each short enough for a journal.
const CODES_PER_LINE: usize = 64;

/// A [`Subscriber`](super::Subscriber) that writes the events to the log.
pub fn log(origin: Origin<'_>, events: &[Event<'_>], catalog: &Catalog) {
    match origin {
        Origin::Call(caller) => events.iter().for_each(|event| log_call(caller, event, catalog)),
        Origin::Batch(caller) => log_batch(caller, events, catalog),
        Origin::Start => {
            for Event { action, subject, .. } in events {
                if let Subject::Key(KeyId(id)) = subject {
                    info!(target: "audit", action = name(*action), id, "admin key written");
                }
            }
        }
    }
}

fn log_call(caller: &Caller, event: &Event<'_>, catalog: &Catalog) {
    let (action, client) = (name(event.action), caller.address);
    let (owner, key_id) = (caller.principal.owner(), caller.principal.key_id().map(|id| id.0));
    let by = caller.principal.name();
    match event.subject {
        Subject::Link(link) => {
            let (domain, code) = (catalog.host_name(link.domain), link.code.as_str());
            let fields = joined(event.fields);
            info!(target: "audit", action, domain, code, fields, owner, key_id, by, %client, "link changed");
        }
        Subject::Key(KeyId(id)) => {
            info!(target: "audit", action, id, owner, key_id, by, %client, "key changed")
        }
        Subject::Session(KeyId(id)) => {
            info!(target: "audit", action, id, owner, key_id, by, %client, "session changed");
        }
        Subject::Report(id) => {
            info!(target: "audit", action, id, owner, key_id, by, %client, "report closed");
        }
        Subject::Domain(host) => {
            let domain = host.as_str();
            info!(target: "audit", action, domain, owner, key_id, by, %client, "domain changed");
        }
        Subject::Patterns(host) => {
            let domain = host.as_str();
            info!(target: "audit", action, domain, owner, key_id, by, %client, "patterns changed");
        }
        Subject::File(host, path) => {
            let domain = host.as_str();
            info!(target: "audit", action, domain, path, owner, key_id, by, %client, "file changed");
        }
    }
}

/// Joins the codes of one action, domain and set of fields by `#`, which no code can hold.
fn log_batch(caller: &Caller, events: &[Event<'_>], catalog: &Catalog) {
    let (owner, key_id) = (caller.principal.owner(), caller.principal.key_id().map(|id| id.0));
    let by = caller.principal.name();
    let mut links = Vec::with_capacity(events.len());
    for event in events {
        match event.subject {
            Subject::Link(link) => {
                links.push(((event.action, link.domain, event.fields), link.code.as_str()))
            }
            _ => log_call(caller, event, catalog),
        }
    }
    links.sort_by_key(|(group, _)| *group);
    for line in links.chunk_by(|a, b| a.0 == b.0).flat_map(|group| group.chunks(CODES_PER_LINE)) {
        let ((action, domain, fields), _) = line[0];
        let fields = joined(fields);
        let (action, domain, client) = (name(action), catalog.host_name(domain), caller.address);
        let codes = line.iter().map(|(_, code)| *code).collect::<Vec<_>>().join("#");
        info!(target: "audit", action, domain, codes, fields, owner, key_id, by, %client, "links changed");
    }
}

fn joined(fields: &[&str]) -> Option<String> {
    (!fields.is_empty()).then(|| fields.join(","))
}

fn name(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Edit => "edit",
        Action::Overwrite => "overwrite",
        Action::Trash => "trash",
        Action::Restore => "restore",
        Action::Delete => "delete",
        Action::Revoke => "revoke",
    }
}
