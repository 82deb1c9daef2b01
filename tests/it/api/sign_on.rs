//! Single sign-on against a real provider. The console's tests do the same in a browser.

use super::*;
use crate::support::{Provider, with_session};

const ME: &str = "/api/v1/me";

fn start(flags: &[&str]) -> Option<(Provider, Server)> {
    let mut servers = [Server::builder().args(flags).prepare()];
    let provider = Provider::start(&mut servers)?;
    let [mut server] = servers;
    server.launch();
    Some((provider, server))
}

fn me(server: &Server, session: &str) -> Reply {
    with_session(server.request("GET", ME), session).send()
}

#[test]
fn a_person_gets_the_first_role_that_matches_and_their_changes_name_them() {
    let Some((provider, mut server)) = start(&[]) else { return };
    let finished = provider.authorize(&server, "ann").send().expect(303);
    let cookie = finished.header("set-cookie").unwrap();
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Strict"), "{cookie}");
    let [ann, bob, again] = ["ann", "bob", "bob"].map(|person| provider.sign_on(&server, person));
    server.restart();
    assert_eq!(me(&server, &ann).json()["role"], "admin");
    let (first, second) = (me(&server, &bob).json(), me(&server, &again).json());
    assert_eq!(
        [&first["role"], &first["owner"], &first["name"]],
        ["writer", "oidc:bob", "bob@corp.example"]
    );
    assert!(first["key_id"] == second["key_id"] && first["session"] != second["session"]);

    with_session(server.request("POST", LINKS), &bob)
        .json(&json!({"url": TARGET, "alias": "c"}))
        .send()
        .expect(201);
    with_session(server.request("PATCH", "/api/v1/links/c"), &ann)
        .json(&json!({"blocked": true}))
        .send()
        .expect(200);
    let by = column(&get(&server, "/api/v1/links/c/history")["versions"], "by");
    assert_eq!(by, json!(["ann@corp.example", "bob@corp.example"]));
    server.wait_for_log("by=\"ann@corp.example\"");
    refused(
        with_session(server.request("GET", "/api/v1/keys"), &bob).send(),
        403,
        "a person with the role writer",
    );
    assert_eq!(get(&server, "/api/v1/keys")["keys"].as_array().unwrap().len(), 1);
    let secret = bob.rsplit('_').next().unwrap().split(';').next().unwrap();
    assert!(secret.len() == 48 && !holds(server.folder(), secret));

    server.restart_with(&[]);
    me(&server, &ann).expect(401);
}

#[test]
fn a_session_counts_only_on_requests_from_the_servers_own_pages() {
    let Some((provider, server)) = start(&["--cors-origin", "https://app.example"]) else { return };
    let ann = provider.sign_on(&server, "ann");
    let own = server.url();
    for (method, headers, status) in [
        ("POST", &[("Sec-Fetch-Site", "same-origin")][..], 201),
        ("POST", &[("Origin", &*own)], 201),
        ("GET", &[], 200),
        ("POST", &[], 401),
        ("POST", &[("Origin", "null")], 401),
        ("POST", &[("Origin", "http://127.0.0.1:1")], 401),
        ("GET", &[("Origin", "https://app.example")], 401),
        ("GET", &[("Sec-Fetch-Site", "same-site")], 401),
        ("GET", &[("Sec-Fetch-Site", "none")], 401),
    ] {
        let request =
            server.request(method, LINKS).header("Cookie", &ann).json(&json!({"url": TARGET}));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        assert_eq!(request.send().status, status, "{method} {headers:?}");
    }
    let token = ann.split("session=").nth(1).unwrap().split(';').next().unwrap();
    for as_key in [token.to_owned(), token.replace("shs_", "shk_")] {
        server.request("GET", ME).key(&as_key).send().expect(401);
    }
}

#[test]
fn sessions_end_by_signing_out_by_revocation_and_with_the_groups() {
    let Some((provider, server)) = start(&["--anonymous"]) else { return };
    let sessions = [(); 4].map(|()| provider.sign_on(&server, "bob"));
    let statuses = || sessions.each_ref().map(|session| me(&server, session).status);
    let second = me(&server, &sessions[1]).json();
    with_session(server.request("DELETE", "/api/v1/session"), &sessions[0]).send().expect(204);
    server.cli(&["sessions", "revoke", second["session"].as_str().unwrap()]).expect(0);
    assert_eq!(statuses(), [401, 401, 200, 200]);
    assert_eq!(server.cli(&["sessions"]).expect(0).stdout.matches("bob@corp.example").count(), 2);
    assert!(me(&server, &sessions[0]).header("set-cookie").unwrap().contains("Max-Age=0"));
    server.cli(&["keys", "revoke", &second["key_id"].to_string()]).expect(0);
    let fresh = provider.sign_on(&server, "bob");
    assert_eq!((statuses(), me(&server, &fresh).status), ([401; 4], 200));

    provider.0.fault("no-groups");
    assert!(provider.authorize(&server, "bob").send().expect(403).text().contains("in no group"));
    me(&server, &fresh).expect(401);
}

#[test]
fn sessions_end_in_time_and_a_person_has_only_so_many() {
    let Some((provider, mut server)) = start(&[]) else { return };
    let sessions = [(); 17].map(|()| provider.sign_on(&server, "bob"));
    assert_eq!([0, 1, 16].map(|index| me(&server, &sessions[index]).status), [401, 200, 200]);
    server.settings.args.push("--oidc-session=1s".into());
    server.restart();
    let brief = provider.sign_on(&server, "ann");
    wait_until("the session to end", || me(&server, &brief).status == 401);
}

#[test]
fn a_sign_on_that_is_not_right_makes_no_session_and_says_why() {
    let Some((provider, server)) = start(&[]) else { return };
    let fails = |request: crate::support::Request, status, cause: &str| {
        let reply = request.send().expect(status);
        assert!(reply.text().contains(cause) && reply.header("set-cookie").is_none(), "{reply:?}");
    };
    let callback = provider.authorize(&server, "ann");
    fails(
        callback.clone().header("Cookie", "shorthop-sign-on=another"),
        400,
        "not begun in this browser",
    );
    fails(callback.clone().header("Cookie", ""), 400, "not begun in this browser");
    callback.send().expect(303);
    fails(callback, 400, "works only once");
    fails(provider.authorize(&server, "eve"), 403, "is in no group");
    fails(provider.authorize(&server, "nobody"), 403, "&lt;b&gt;no");
    provider.0.fault("foreign-audience");
    fails(provider.authorize(&server, "ann"), 403, "audience");
    provider.0.fault("new-key");
    let callback = provider.authorize(&server, "ann");
    let session = provider.sign_on(&server, "ann");
    provider.0.fault("down");
    fails(callback, 503, "keys still work");
    me(&server, &session).expect(200);
    assert_eq!(get(&server, "/api/v1/sessions")["sessions"].as_array().unwrap().len(), 2);
    assert!((0..200).any(|_| server.get("/-/oidc/callback").status == 429));
}

#[test]
fn settings_that_cannot_work_stop_the_start() {
    let issuer = "--oidc-issuer=https://login.example";
    for (flags, cause) in [
        (&[issuer][..], "needs --oidc-client-id"),
        (&[issuer, "--oidc-client-id=a"], "needs an --oidc-role"),
        (&["--oidc-role=staff=writer"], "need --oidc-issuer"),
        (&["--oidc-role=staff=boss"], "must be one of admin"),
        (&["--oidc-issuer=http://login.example"], "must start with https://"),
    ] {
        let ended = Server::builder().args(flags).prepare().try_launch().unwrap_err();
        assert!(ended.stderr.contains(cause), "{ended:?}");
    }
}

#[test]
fn a_session_does_not_outlast_its_rules_nor_count_over_https_without_its_prefix() {
    let Some((provider, mut server)) = start(&[]) else { return };
    let ann = provider.sign_on(&server, "ann");
    me(&server, &ann).expect(200);
    with_session(server.request("GET", ME), &ann)
        .header("X-Forwarded-Proto", "https")
        .send()
        .expect(401);
    server.settings.args.retain(|flag| !flag.ends_with("admins=admin"));
    server.restart();
    me(&server, &ann).expect(401);
    assert_eq!(me(&server, &provider.sign_on(&server, "ann")).json()["role"], "writer");
}
