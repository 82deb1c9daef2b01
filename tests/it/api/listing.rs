//! Listing and searching.

use super::*;

fn page(server: &Server, key: &str, query: &str) -> (Vec<String>, Option<String>) {
    let page =
        server.request("GET", &format!("{LINKS}?{query}")).key(key).send().expect(200).json();
    let codes =
        page["links"].as_array().unwrap().iter().map(|link| link["code"].as_str().unwrap().into());
    (codes.collect(), page["next_cursor"].as_str().map(String::from))
}

#[test]
fn cursors_stay_right_while_links_change() {
    let mut server = Server::start();
    let rows: Vec<_> =
        "abcdefg".chars().map(|alias| json!({"url": TARGET, "alias": alias})).collect();
    send_batch(&server, &server.key, json!({"links": rows}));
    let (first, cursor) = page(&server, &server.key, "limit=2");
    assert_eq!(first, ["g", "f"]);

    link(&server, "new", json!({}));
    patch(&server, "a", json!({"title": "edited"})).expect(200);
    for gone in ["f", "d"] {
        server.admin("DELETE", &format!("{LINKS}/{gone}")).send().expect(204);
    }
    server.restart();
    let (second, cursor) =
        page(&server, &server.key, &format!("limit=2&cursor={}", cursor.unwrap()));
    let (third, end) = page(&server, &server.key, &format!("limit=2&cursor={}", cursor.unwrap()));
    assert_eq!([second, third].concat(), ["e", "c", "b", "a"]);
    assert_eq!(end, None);
    for (query, name) in
        [("limit=0", "limit"), ("cursor=x", "cursor"), ("domain=no.example", "domain")]
    {
        refused(server.admin("GET", &format!("{LINKS}?{query}")).send(), 400, name);
    }
}

#[test]
fn filters_combine_and_never_show_another_owners_links() {
    let server = Server::start();
    let ann = server.create_key("ann", "reader");
    put_domain(&server, "b.example", json!({})).expect(201);
    link(&server, "Über", json!({"tags": ["x"]}));
    link(&server, "title", json!({"title": "DARÜBER (1+1)", "owner": "ann", "tags": ["xy"]}));
    link(
        &server,
        "url",
        json!({"url": "https://bücher.example/Needle/Ähre lang", "domain": "b.example", "tags": ["x"]}),
    );
    for (key, query, codes) in [
        (&server.key, "q=%C3%BCber", "title Über"),
        (&server.key, "q=nEEDLE", "url"),
        (&server.key, "q=B%C3%BCcher.example", "url"),
        (&server.key, "q=%C3%A4hre+lang", "url"),
        (&server.key, "q=(1%2B1", "title"),
        (&server.key, "tag=x", "url Über"),
        (&server.key, "tag=x&domain=B.example", "url"),
        (&server.key, "owner=ann&q=&tag=", "title"),
        (&ann, "", "title"),
        (&ann, "owner=admin", ""),
    ] {
        assert_eq!(page(&server, key, query).0.join(" "), codes, "{query}");
    }
}

#[test]
fn a_search_finds_text_however_a_target_escapes_it() {
    let server = Server::start();
    let spellings =
        ["ann@mail.example", "ann%40mail.example", "ANN%40mail%2Eexample", "ann%2540mail.example"];
    for (index, address) in spellings.iter().chain(&["ann+lee", "bob%40mail.example"]).enumerate() {
        link(&server, &format!("l{index}"), json!({"url": format!("{TARGET}?to={address}")}));
    }
    let found = |text: &str| {
        let page = server.admin("GET", &format!("{LINKS}?q={text}")).send().expect(200).json();
        page["links"].as_array().unwrap().len()
    };
    assert_eq!(["ann@mail.example", "ann%2540mail.example", "ann%20lee"].map(found), [4, 4, 1]);
    assert_eq!(found(&"%40".repeat(2048)), 0);
}

#[test]
fn the_longest_text_can_be_sought_in_the_longest_targets_that_nearly_have_it() {
    let server = Server::start();
    let run = |length| "-".repeat(length);
    let rows = vec![json!({"url": format!("{TARGET}{}", run(32_000))}); 100];
    send_batch(&server, &server.key, json!({"links": rows}));
    link(&server, "found", json!({"url": format!("{TARGET}{}X", run(32_000))}));
    assert_eq!(page(&server, &server.key, &format!("q={}x", run(2047))).0, ["found"]);
}
