//! No caller takes another's share of the server, and work ends when nobody wants it.

use std::net::Shutdown;

use super::{LINKS, TARGET, Value, json, link, post, send_batch};
use crate::support::{Connection, Request, Server, wait_until};

const PASSWORD: &str = "open sesame";

fn metric(server: &Server, series: &str) -> u64 {
    let metrics = server.admin("GET", "/-/metrics").send().text();
    let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("shorthop_{series} ")));
    value.unwrap_or_else(|| panic!("there is no {series}")).parse().unwrap()
}

fn waiting(server: &Server, queue: &str) -> u64 {
    metric(server, &format!("queue_depth{{queue=\"{queue}\"}}"))
}

/// Sends a request, and leaves its reply unread.
fn begin(server: &Server, request: &Request) -> Connection {
    let mut connection = server.connect();
    connection.write(request.to_bytes()).unwrap();
    connection
}

fn batch(server: &Server, key: &str, body: Value) -> Request {
    server.request("POST", "/api/v1/batch").key(key).json(&body)
}

/// Begins dry runs that each check a password a hundred times.
fn begin_slow_batches(server: &Server, key: &str, count: usize) -> Vec<Connection> {
    let row = json!({"url": TARGET, "alias": "locked", "password": PASSWORD});
    post(server, key, row.clone()).expect(201);
    let body = json!({"links": vec![row; 100], "dry_run": true, "skip_same": true});
    let request = batch(server, key, body);
    (0..count).map(|_| begin(server, &request)).collect()
}

fn revoke(server: &Server, key: &str) {
    let id = server.request("GET", "/api/v1/me").key(key).send().json()["key_id"].take();
    server.admin("DELETE", &format!("/api/v1/keys/{id}")).send().expect(204);
}

/// Makes more text than the buffers of a connection hold.
fn add_large_links(server: &Server, key: &str) -> usize {
    let rows = vec![json!({"url": format!("{TARGET}{}", "a".repeat(32_000))}); 300];
    let request = batch(server, key, json!({"links": rows})).header("Prefer", "return=minimal");
    request.send().expect(200);
    rows.len()
}

fn guess(server: &Server, code: &str, address: &str) -> Request {
    let request = server.request("POST", &format!("/{code}")).header("X-Forwarded-For", address);
    request.header("Content-Type", "application/x-www-form-urlencoded").body("password=open+sesame")
}

#[test]
fn a_flood_of_dry_runs_keeps_out_no_other_owner_and_ends_with_its_key() {
    let server = Server::start();
    let [hostile, ordinary] = ["eve", "ann"].map(|owner| server.create_key(owner, "writer"));
    let flood = begin_slow_batches(&server, &hostile, 150);
    wait_until("the lane to fill", || waiting(&server, "api-slow") >= 128);

    post(&server, &ordinary, json!({"url": TARGET, "alias": "a"})).expect(201);
    for path in [LINKS, "/api/v1/links/a/qr", "/api/v1/links/a/stats"] {
        server.request("GET", path).key(&ordinary).send().expect(200);
    }
    assert_eq!(send_batch(&server, &ordinary, json!({"links": [{"url": TARGET}]})), [201]);
    assert!(waiting(&server, "api-slow") > 64, "the others waited for the flood");

    revoke(&server, &hostile);
    let statuses: Vec<_> =
        flood.into_iter().map(|mut it| it.read_reply().unwrap().status).collect();
    assert!(super::count(&statuses, 401) > 64, "{statuses:?}");
}

#[test]
fn work_is_dropped_when_its_client_closes_but_not_when_it_half_closes() {
    let server = Server::start();
    let key = server.create_key("ann", "writer");
    let mut closing = begin_slow_batches(&server, &key, 40);
    wait_until("the batches to wait", || waiting(&server, "api-slow") >= 24);
    let create = |alias| batch(&server, &key, json!({"links": [{"url": TARGET, "alias": alias}]}));
    closing.push(begin(&server, &create("closed")));
    let mut half_closed = begin(&server, &create("half-closed"));
    half_closed.stream().shutdown(Shutdown::Write).unwrap();
    // One connection is the half-closed one, and one reads the metric.
    let all_are_open = |count: usize| metric(&server, "connections") == count as u64 + 2;
    wait_until("the connections", || all_are_open(closing.len()));
    // The batches before it are still wanted, so this stays in the queue until its close is noticed.
    drop(closing.pop());
    wait_until("the close to be noticed", || all_are_open(closing.len()));
    drop(closing);

    half_closed.read_reply().unwrap().expect(200);
    server.get("/half-closed").expect(302);
    server.get("/closed").expect(404);
}

#[test]
fn a_dry_run_never_reaches_the_writer_and_its_rows_see_each_other() {
    let server = Server::start();
    let row = |index| json!({"url": TARGET, "alias": format!("a{index}"), "password": "p"});
    let plain = |index| json!({"url": TARGET, "alias": format!("a{index}")});
    let rows: Vec<_> = [row(0)].into_iter().chain((1..2000).chain([0]).map(plain)).collect();
    let commits = metric(&server, "commit_seconds_count");
    let reply = batch(&server, &server.key, json!({"links": rows, "dry_run": true})).send();
    assert_eq!(metric(&server, "commit_seconds_count"), commits);
    assert_eq!(super::statuses(&reply), [vec![201; 2000], vec![409]].concat());
    assert_eq!(reply.json()["results"][0]["link"]["has_password"], true);
}

#[test]
fn unread_exports_hold_up_nobody_and_are_cut_off_with_their_key() {
    let server = Server::start();
    let [hostile, ordinary] = ["eve", "ann"].map(|owner| server.create_key(owner, "writer"));
    add_large_links(&server, &hostile);
    let export = |key| server.request("GET", "/api/v1/export").key(key);
    let mut unread = [(); 3].map(|()| begin(&server, &export(&hostile)));
    for connection in &mut unread {
        connection.stream().peek(&mut [0]).unwrap();
    }
    let _queued = [(); 12].map(|()| begin(&server, &export(&hostile)));
    wait_until("the lane to fill", || waiting(&server, "api-long") == 8);

    export(&ordinary).send().expect(200);
    server.admin("GET", "/api/v1/backup").send().expect(200);
    server.admin("POST", "/api/v1/compact").send().expect(200);
    assert!(waiting(&server, "api-long") > 0, "the others waited for the exports");

    revoke(&server, &hostile);
    assert!(unread.iter_mut().all(|connection| connection.read_reply().is_err()));
}

#[test]
fn a_backup_is_cut_off_with_its_key() {
    let server = Server::start();
    let key = server.create_key("eve", "admin");
    add_large_links(&server, &key);
    let mut backup = begin(&server, &server.request("GET", "/api/v1/backup").key(&key));
    backup.stream().peek(&mut [0]).unwrap();
    revoke(&server, &key);
    assert!(backup.read_reply().is_err());
}

#[test]
fn a_page_of_large_links_ends_early_and_its_cursor_leads_to_the_rest() {
    let server = Server::start();
    let links = add_large_links(&server, &server.key);
    let (mut listed, mut cursor) = (0, Some(String::new()));
    while let Some(from) = cursor {
        let reply = server.admin("GET", &format!("{LINKS}?limit=1000&cursor={from}")).send();
        assert!(reply.body.len() < 5 << 20);
        let page = reply.json();
        listed += page["links"].as_array().unwrap().len();
        cursor = page["next_cursor"].as_str().map(String::from);
    }
    assert_eq!(listed, links);
}

#[test]
fn right_passwords_from_one_address_keep_out_no_other_visitor() {
    let server = Server::with(&["--trusted-proxy", "127.0.0.0/8"]);
    let row = |index| json!({"url": TARGET, "alias": format!("p{index}"), "password": PASSWORD});
    send_batch(&server, &server.key, json!({"links": (0..20).map(row).collect::<Vec<_>>()}));
    // All of these are one subscriber's.
    let post = |index| guess(&server, &format!("p{}", index % 20), &format!("2001:db8::{index}"));
    let _flood: Vec<_> = (0..200).map(|index| begin(&server, &post(index))).collect();
    wait_until("the lane to fill", || waiting(&server, "api-guess") > 64);
    assert_eq!(guess(&server, "p0", "192.0.2.1").send().location(), Some(TARGET));
    assert!(waiting(&server, "api-guess") > 0, "the visitor waited for the flood");
}

#[test]
fn guesses_at_a_costly_imported_hash_delay_no_other_password() {
    let server = Server::with(&["--trusted-proxy", "127.0.0.0/8"]);
    let hash = "$argon2id$v=19$m=65536,t=16,p=1$c29tZXNhbHQ$AAAAAAAAAAAAAAAAAAAAAA";
    link(&server, "costly", json!({"password_hash": hash}));
    link(&server, "usual", json!({"password": PASSWORD}));
    let post = |index| guess(&server, "costly", &format!("198.51.100.{index}"));
    let _crowd: Vec<_> = (0..30).map(|index| begin(&server, &post(index))).collect();
    wait_until("the guesses to wait", || waiting(&server, "api-costly") > 10);
    assert_eq!(guess(&server, "usual", "192.0.2.1").send().location(), Some(TARGET));
    assert!(waiting(&server, "api-costly") > 0, "the visitor waited for the crowd");
}
