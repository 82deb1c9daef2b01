//! What they do in a cluster of three shards, while a peer or the database is paused.

use anyhow::{Context, Result};
use rustix::process::Pid;
use serde_json::json;
use shorthop::cluster::{Shard, slot_of_path};

use super::flood::{Flood, READ_ALL};
use super::{Attack, HOSTILE_ADDRESS, Owner, Probe, admin_of};
use crate::bench::Bench;
use crate::postgres::Postgres;
use crate::subject::{Setup, Shorthop};

/// Runs `measure` on each attack. All requests go to the first shard.
pub fn run(
    bench: &Bench,
    mut measure: impl FnMut(&Shorthop, &Owner, &Attack) -> Result<()>,
) -> Result<()> {
    let (postgres, folders) = (Postgres::start(bench)?, bench.scratch()?);
    let start = |part: u16, peers: &[&Shorthop]| {
        let mut args = vec![format!("--cluster={}", postgres.url), format!("--shard={part}/3")];
        args.extend(
            peers
                .iter()
                .zip(1..)
                .map(|(it, part)| format!("--peer={part}=http://{}", it.server.address)),
        );
        Setup { args, ..Setup::default() }.start_in(bench, &folders.path().join(part.to_string()))
    };
    let (healthy, paused) = (start(1, &[])?, start(2, &[])?);
    let first = start(0, &[&healthy, &paused])?;
    let [own, on_healthy, on_paused] = [0, 1, 2].map(code_on_shard);
    let admin = admin_of(&first);
    let hostile = admin.new_writer("hostile", None, HOSTILE_ADDRESS)?;
    let owner = Owner::new(&admin, &on_healthy)?;
    owner.caller.create([json!({"alias": own, "url": "https://example.com/"})].into_iter())?;
    let attack = |name, request, connections, paused, stops_changes| {
        let connections = bench.size(connections) as usize;
        let flood = Flood { caller: hostile.clone(), request, connections, read_bytes: READ_ALL };
        let probe = Probe::new("the metrics", &admin, "GET /-/metrics", "");
        Attack { name, flood, probe, paused, stops_changes }
    };

    let visit = hostile.request(&format!("POST /{on_paused}"), &"x".repeat(16_000));
    let name = "4,400 visits with bodies to a paused shard";
    measure(&first, &owner, &attack(name, visit, 4400, vec![paused.server.pid()], false))?;

    let backends =
        postgres.sql("select pid from pg_stat_activity where application_name like 'shorthop%'")?;
    let backends =
        backends.lines().map(|pid| Pid::from_raw(pid.parse().ok()?)).collect::<Option<_>>();
    let link = json!({"url": format!("https://example.com/{}", "x".repeat(30_000))}).to_string();
    let create = hostile.request("POST /api/v1/links", &link);
    let name = "4,000 large creates while the database is paused";
    let attack = attack(name, create, 4000, backends.context("a backend has no PID")?, true);
    measure(&first, &Owner { visited: own, ..owner }, &attack)
}

fn code_on_shard(index: u16) -> String {
    let is_held =
        |code: &String| Shard { index, parts: 3 }.slots().contains(&slot_of_path(0, code));
    (0..).map(|number| format!("link{number}")).find(is_held).expect("every shard has some code")
}
