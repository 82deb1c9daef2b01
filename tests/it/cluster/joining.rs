//! Founding a cluster, and what a start refuses.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use serde_json::json;

use super::counting::await_clicks;
use super::postgres::Postgres;
use super::{aliased, assert_redirects, codes, fill, listed, node_of};
use crate::support::{Builder, Server};

#[track_caller]
fn assert_refused(node: &mut Server, code: i32, cause: &str) {
    let log = node.try_launch().unwrap_err().expect(code).stderr;
    assert!(log.contains(cause) && !log.contains("hunter2"), "{log}");
}

#[test]
fn a_single_node_moves_into_an_empty_cluster() {
    let Some(postgres) = Postgres::start() else { return };
    let mut old = Server::with(&["--base-url", "http://s.test"]);
    let key = old.create_key("ann", "writer");
    fill(&old, 10_000);
    let retry = |node: &Server| {
        let create = node.request("POST", "/api/v1/links").key(&key).header("Idempotency-Key", "k");
        create.json(&json!({"url": "https://example.com/"})).send().expect(201).json()["code"]
            .clone()
    };
    let generated = retry(&old);
    old.admin("DELETE", "/api/v1/links/l0").send().expect(204);
    (0..3).for_each(|_| assert_redirects(&old, "l1"));
    old.stop();

    old.settings = node_of(&postgres.url()).args(&["--shard", "0/2"]);
    assert_refused(&mut old, 1, "once without --shard");
    old.settings = node_of(&postgres.url());
    old.launch();
    let new = node_of(&postgres.url()).start();
    assert_eq!(super::metric(&new, "links"), 10_000.0);
    assert_eq!(retry(&new), generated);
    await_clicks(&new, "l1", 3);
    new.request("POST", "/api/v1/links").key(&key).json(&aliased("l0")).send().expect(409);
    new.create(aliased("l99990"));
    assert_eq!(codes(&listed(&old, "&q=l9999")), ["l99990", "l9999"]);

    let mut stranger = Server::start();
    stranger.create(aliased("mine"));
    stranger.stop();
    stranger.settings = node_of(&postgres.url());
    assert_refused(&mut stranger, 1, "holds links of its own");

    old.admin("POST", "/api/v1/compact").send().expect(200);
    old.restart();
    assert!(!old.logs().contains("former log"), "compaction lost the cursor");
    old.restart_with(&["--base-url", "http://s.test"]);
    old.wait_for_log("leaves the cluster");
    assert_redirects(&old, "l99990");
}

#[test]
fn the_database_is_verified_and_its_schema_versioned() {
    let Some(postgres) = Postgres::start() else { return };
    let data = postgres.folder.path().join("data");
    let owner = fs::metadata(&data).unwrap().uid();
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
    for (name, text) in
        [("server.crt", certificate), ("server.key", key), ("other.crt", other.cert.pem())]
    {
        fs::write(data.join(name), text).unwrap();
        fs::set_permissions(data.join(name), fs::Permissions::from_mode(0o600)).unwrap();
        chown(data.join(name), Some(owner), None).unwrap();
    }
    postgres.set("ssl", "on");
    let trusting = |name| {
        let roots = data.join(name);
        node_of(&format!("{}?sslmode=verify-full&sslrootcert={}", postgres.url(), roots.display()))
    };
    let mut deceived = trusting("other.crt").prepare();
    deceived.spawn();
    deceived.wait_for_log("invalid peer certificate");
    let nodes = [trusting("server.crt").start(), node_of(&postgres.url()).start()];
    let plain = "select count(*) filter (where not ssl) || ' of ' || count(*) from pg_stat_ssl
        join pg_stat_activity using (pid) where application_name = 'shorthop'";
    assert_eq!(postgres.sql(plain), "0 of 6");
    drop(nodes);

    let stranger = postgres.url().replace("postgres@", "nobody:hunter2@");
    assert_refused(&mut node_of(&stranger).prepare(), 1, "\"nobody\" does not exist");
    postgres.sql("update shorthop.version set number = 1000");
    assert_refused(&mut node_of(&postgres.url()).prepare(), 1, "from a newer shorthop");
}

#[test]
fn wrong_settings_are_named() {
    let database = "--cluster=postgres://u:hunter2@127.0.0.1:1/d";
    for (args, cause) in [
        (&["--cluster=postgres://u:hunter2@127.0.0.1/d?colour=red"][..], "colour"),
        (&["--shard=0/2"], "--shard needs --cluster"),
        (&[database, "--peer=1=http://127.0.0.1:1"], "--peer needs --shard"),
        (&[database, "--shard=2/2"], "--shard"),
        (&[database, "--shard=0/2", "--peer=2=http://127.0.0.1:1"], "part 2"),
        (&[database, "--shard=0/2", "--peer=1=http://127.0.0.1:1/path"], "without a path"),
    ] {
        assert_refused(&mut Builder::default().args(args).prepare(), 2, cause);
    }
}
