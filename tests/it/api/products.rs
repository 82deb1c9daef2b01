//! What the APIs of other products share: their paths, their listeners, and keeping keys out of logs.

use super::*;
use crate::support::{Provider, Request, free_address, with_session};

const BOTH: [&str; 2] = ["--compat=yourls", "--compat=shlink"];

#[test]
fn their_paths_are_links_until_they_are_on_and_no_start_hides_a_link() {
    let mut server = Server::start();
    link(&server, "rest", json!({}));
    for (flag, alias, fields) in [
        (BOTH[0], "yourls-api.php", json!({})),
        (BOTH[0], "yourls-api.php?a=1", json!({"match_query": true})),
        (BOTH[1], "rest/health", json!({})),
    ] {
        link(&server, alias, fields);
        assert_eq!(leads(&server, &format!("/{alias}")), TARGET);
        server.stop();
        server.settings.args = vec![flag.into()];
        let message = server.try_launch().unwrap_err().expect(2).stderr;
        assert!(message.contains(&format!("/{alias}: delete it")), "{message}");
        server.settings.args.clear();
        server.launch();
        server.cli(&["remove", alias]).expect(0);
    }
    server.restart_with(&BOTH);
    server.get("/rest/health").expect(200);
    assert_eq!(leads(&server, "/rest"), TARGET);
    refused(patch(&server, "rest", json!({"forward_path": true})), 400, "--compat shlink");
    let rows = ["rest/x", "yourls-api.php", "restaurant/x"]
        .map(|alias| json!({"url": TARGET, "alias": alias}));
    assert_eq!(send_batch(&server, &server.key, json!({"links": rows})), [400, 400, 201]);
    assert_eq!(
        get(&server, "/api/v1/explain?url=/rest/x")["by"],
        get(&server, "/api/v1/explain?url=/-/ready")["by"]
    );
}

#[test]
fn they_move_to_the_admin_listener_and_no_key_reaches_a_log() {
    let admin = free_address();
    let flags =
        ["--log-level=debug", "--access-log=access.log", &format!("--admin-listen={admin}")];
    let mut server = Server::with(&[&BOTH[..], &flags].concat());
    for target in [
        format!("/yourls-api.php?action=shorturl&url={TARGET}&signature={}", server.key),
        format!("/rest/v3/short-urls/shorten?longUrl={TARGET}&apiKey={}", server.key),
    ] {
        server.get(&target).expect(404);
        Request::new(admin, "GET", &target)
            .header("Referer", &format!("http://a.example{target}"))
            .send()
            .expect(200);
    }
    server.stop();
    std::fs::remove_file(server.data().join("admin.key")).unwrap();
    assert!(holds(&server.path("access.log"), "/yourls-api.php"));
    assert!(!holds(server.folder(), &server.key) && !server.logs().contains(&server.key));
}

#[test]
fn a_session_does_not_count_there_as_any_page_can_make_a_browser_send_a_get() {
    let mut servers = [Server::builder().args(&BOTH).prepare()];
    let Some(provider) = Provider::start(&mut servers) else { return };
    let [server] = &mut servers;
    server.launch();
    let session = provider.sign_on(server, "ann");
    for (path, status) in [("/yourls-api.php?action=version", 403), ("/rest/v3/tags", 401)] {
        with_session(server.request("GET", path), &session).send().expect(status);
    }
}
