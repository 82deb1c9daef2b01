//! Loops through the server's own links, on every way in.

use super::*;

#[test]
fn a_link_cannot_lead_to_itself_in_any_spelling() {
    let server = Server::with(&BASE_URL);
    put_domain(&server, "sho.example", json!({"other_hosts": ["www.sho.example"]})).expect(200);
    let create = |url| {
        post(
            &server,
            &server.key,
            json!({"url": url, "alias": "me", "ignore_case": true, "forward_path": true}),
        )
    };
    for url in [
        "https://sho.example/me",
        "http://SHO.example.:80/%6de?x#y",
        "https://sho%2Eexample/x/../ME).",
        "https://www.sho.example/me/more",
        "https://sho.example/urls/me",
    ] {
        refused(create(url), 400, "loop");
    }
    create("https://sho.example:9/me").expect(201);
    link(&server, "chain", json!({"url": "https://sho.example/me"}));
}

#[test]
fn a_loop_that_needs_another_links_path_is_found() {
    let server = Server::with(&BASE_URL);
    link(&server, "q/x", json!({"url": "https://sho.example/p/x"}));
    link(&server, "p", json!({"url": "https://sho.example/q"}));
    refused(patch(&server, "p", json!({"forward_path": true})), 400, "loop");
}

#[test]
fn a_batch_is_checked_with_its_own_rows() {
    let server = Server::with(&BASE_URL);
    let row =
        |alias: &str, to: &str| json!({"alias": alias, "url": format!("https://sho.example/{to}")});
    let send = |batch| send_batch(&server, &server.key, batch);
    assert_eq!(
        send(json!({"links": [row("a", "b"), row("b", "c"), row("c", "a")]})),
        [201, 201, 400]
    );
    assert_eq!(send(json!({"links": [row("b", "z"), row("c", "a")]})), [409, 400]);
    assert_eq!(send(json!({"links": [row("b", "a")], "overwrite": true})), [400]);
}

#[test]
fn a_row_that_is_refused_for_its_address_hides_no_loop() {
    let server = Server::with(&BASE_URL);
    link(&server, "docs", json!({"url": "https://sho.example/m", "forward_path": true}));
    let row =
        |alias: &str, to: &str| json!({"alias": alias, "url": format!("https://sho.example/{to}")});
    let batch = json!({"links": [row("docs/x", "elsewhere"), row("m/x", "docs/x")]});
    assert_eq!(send_batch(&server, &server.create_key("eve", "writer"), batch), [409, 400]);
}

#[test]
fn a_domains_settings_cannot_close_a_loop() {
    let server = Server::with(&BASE_URL);
    let set = |settings| put_domain(&server, "sho.example", settings);
    refused(set(json!({"root_url": "https://sho.example/"})), 400, "root_url");
    refused(set(json!({"not_found_url": "https://sho.example/gone"})), 400, "not_found_url");
    link(&server, "a", json!({"url": "https://old.example/a"}));
    refused(set(json!({"other_hosts": ["old.example"]})), 400, "loop");

    set(json!({"root_url": "https://sho.example/a", "not_found_url": "https://sho.example/a"}))
        .expect(200);
    refused(patch(&server, "a", json!({"url": "https://sho.example/"})), 400, "loop");
    server.admin("DELETE", "/api/v1/links/a").send().expect(204);
    server.get("/a").expect(404);
}

#[test]
fn costly_links_use_up_their_own_batch_and_hide_no_loop_of_another_owner() {
    let server = Server::with(&BASE_URL);
    let [hostile, ann] = ["hostile", "ann"].map(|owner| server.create_key(owner, "writer"));
    let row = |alias: Value, to: &str, forwards: bool| json!({"alias": alias, "url": format!("https://sho.example/{to}"), "forward_path": forwards});
    post(&server, &ann, row(json!("q/x"), "p/x", false)).expect(201);
    let chain: Vec<_> =
        (0..18).map(|n| row(json!(format!("c{n}")), &format!("c{}", n + 1), true)).collect();
    assert_eq!(send_batch(&server, &hostile, json!({"links": chain})), [201; 18]);

    let costly = vec![row(Value::Null, &format!("c0{}", "/x".repeat(750)), false); 1000];
    let reply = server
        .request("POST", "/api/v1/batch")
        .key(&hostile)
        .json(&json!({"links": costly}))
        .send();
    let made = statuses(&reply).into_iter().take_while(|status| *status == 201).count();
    assert!((1..100).contains(&made), "{made} rows were checked");
    assert!(reply.json()["results"][999]["detail"].as_str().unwrap().contains("another batch"));

    post(&server, &ann, row(json!("fine"), "elsewhere", true)).expect(201);
    refused(post(&server, &ann, row(json!("p"), "q", true)), 400, "loop");
}

#[test]
fn a_large_batch_of_ordinary_inward_links_fits_the_budget() {
    let server = Server::with(&BASE_URL);
    let row = |n| json!({"alias": format!("old/{n}"), "url": format!("https://sho.example/new/section/page-{n}")});
    let links: Vec<_> = (0..10_000).map(row).collect();
    assert_eq!(
        send_batch(&server, &server.key, json!({"links": links, "dry_run": true})),
        [201; 10_000]
    );
}
