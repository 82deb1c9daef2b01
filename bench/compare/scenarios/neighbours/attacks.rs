//! What the hostile key and the hostile address do on a single server.

use std::iter::{once, repeat_n};
use std::net::SocketAddr;

use anyhow::Result;
use serde_json::{Value, json};

use super::caller::Caller;
use super::flood::{Flood, READ_ALL};
use super::{Attack, HOSTILE_ADDRESS, Probe};
use crate::bench::{Bench, HOST};

const DEAD_URL: &str = "https://example.com/dead";
const CHAIN_LINKS: usize = 18;

/// Stores the links that the attacks need, and returns the attacks.
pub fn prepare(
    bench: &Bench,
    admin: &Caller,
    owner: &Caller,
    tls: SocketAddr,
) -> Result<Vec<Attack>> {
    let hostile = admin.new_writer("hostile", None, HOSTILE_ADDRESS)?;
    let limited = admin.new_writer("limited", Some(1), HOSTILE_ADDRESS)?;
    let size = |full| bench.size(full) as usize;
    let forwarding = |alias: &str, to: &str| json!({"alias": alias, "url": format!("http://{HOST}/{to}"), "forward_path": true});
    hostile.create(repeat_n(json!({"url": DEAD_URL, "active": false}), size(50_000)))?;
    hostile
        .create((0..CHAIN_LINKS).map(|n| forwarding(&format!("c{n}"), &format!("c{}", n + 1))))?;
    let into_chain = json!({"url": format!("http://{HOST}/c0{}", "/x".repeat(750))});
    // One at a time, since a batch of them is refused as too much to check.
    (0..size(1000)).try_for_each(|_| hostile.create(once(into_chain.clone())))?;
    let large = json!({"url": format!("https://example.com/{}", "x".repeat(32_000))});
    hostile.create(repeat_n(large, size(1000)))?;
    let locked =
        |alias| [json!({"alias": alias, "url": DEAD_URL, "password": "right"})].into_iter();
    hostile.create(locked("theirs"))?;
    owner.create(locked("ours"))?;

    let flood = |caller: &Caller, connections, request, read_bytes| Flood {
        caller: caller.clone(),
        request,
        connections: size(connections),
        read_bytes,
    };
    let dry_runs = |caller: &Caller, connections, row: Value, rows| {
        let batch = json!({"dry_run": true, "links": vec![row; size(rows)]});
        flood(
            caller,
            connections,
            caller.request("POST /api/v1/batch", &batch.to_string()),
            READ_ALL,
        )
    };
    let get = |path| hostile.request(&format!("GET /api/v1/{path}"), "");
    let backup = || Probe::new("a backup", admin, "GET /api/v1/backup", "");
    let own_loop = json!({"dry_run": true, "links": [forwarding("inward", "visited")]}).to_string();
    let tls_caller = Caller { server: tls, ..hostile.clone() };
    let attacks = [
        (
            "Dry runs against 50,000 dead links to one URL",
            dry_runs(&hostile, 4, json!({"url": DEAD_URL, "if_exists": "reject"}), 10_000),
            Probe::new("a new key", admin, "POST /api/v1/keys", r#"{"owner": "new"}"#),
        ),
        (
            "130 dry runs of 100 passwords",
            dry_runs(&limited, 130, json!({"url": DEAD_URL, "password": "secret"}), 100),
            Probe::new("a QR code", owner, "GET /api/v1/links/visited/qr", ""),
        ),
        ("Three exports read at 100 KB/s", flood(&hostile, 3, get("export"), 5000), backup()),
        (
            "Loop checks through 1,000 long chains",
            dry_runs(&hostile, 4, forwarding("new", "c0"), 100),
            Probe::new("a loop check", owner, "POST /api/v1/batch", &own_loop),
        ),
        (
            "The right password on 160 connections",
            flood(&hostile, 160, hostile.request("POST /theirs", "password=right"), READ_ALL),
            Probe::new("a password", owner, "POST /ours", "password=right"),
        ),
        ("Twenty unread pages of 32 MB", flood(&hostile, 20, get("links?limit=1000"), 0), backup()),
        (
            "8,000 unfinished ClientHellos of 63 KB",
            flood(&tls_caller, 8000, unfinished_client_hello(), READ_ALL),
            Probe::new("the metrics", admin, "GET /-/metrics", ""),
        ),
    ];
    Ok(attacks
        .map(|(name, flood, probe)| Attack {
            name,
            flood,
            probe,
            paused: Vec::new(),
            stops_changes: false,
        })
        .into())
}

/// Returns TLS records with the first 63,000 bytes of a ClientHello that claims to have 65,000.
fn unfinished_client_hello() -> Vec<u8> {
    let mut message = [&[1, 0][..], &65_000_u16.to_be_bytes()].concat();
    message.resize(63_000, 0);
    let record = |part: &[u8]| [&[22, 3, 1][..], &(part.len() as u16).to_be_bytes(), part].concat();
    message.chunks(16_000).flat_map(record).collect()
}
