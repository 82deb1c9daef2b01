//! Previews, reports, takedowns and bans.

use super::*;

const FLAGS: [&str; 5] =
    ["--base-url", "https://sho.example", "--abuse-pages", "--trusted-proxy", "127.0.0.1"];
const BAD: &str = "https://bad.example/login";

fn report(server: &Server, sender: usize, url: &str, reason: &str) -> Reply {
    let form = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("url", url), ("reason", reason)])
        .finish();
    let address = format!("10.0.{}.{}", sender / 256, sender % 256);
    server.request("POST", "/-/report").header("X-Forwarded-For", &address).body(form).send()
}

fn reports(server: &Server) -> Value {
    get(server, "/api/v1/reports")["reports"].take()
}

#[test]
fn a_page_says_that_a_link_was_taken_down_or_has_expired_and_nothing_of_any_other() {
    let mut server = Server::with(&FLAGS);
    link(&server, "blocked", json!({"blocked": true}));
    link(&server, "listed", json!({"url": BAD}));
    link(&server, "expired", json!({"expires_at": rfc3339(now() - 9)}));
    link(&server, "inactive", json!({"active": false, "expires_at": rfc3339(now() - 9)}));
    link(&server, "site", json!({"url": "https://bad.example", "forward_path": true}));
    std::fs::write(server.path("list"), "https://bad.example/log\n").unwrap();
    server.restart_with(&[&FLAGS[..], &["--blocklist", "list"]].concat());
    for (code, says) in [
        ("blocked", "taken down"),
        ("listed", "taken down"),
        ("site/%6Cogin", "taken down"),
        ("expired", "has expired"),
        ("inactive", "typing mistake"),
    ] {
        let page = server.get(&format!("/{code}")).expect(404).text();
        assert!(page.contains(says), "{code}: {page}");
        assert_eq!(server.get(&format!("/-/preview/{code}")).expect(404).text(), page);
    }
    assert_eq!(leads(&server, "/site/about"), "https://bad.example/about");
    refused(
        post(&server, &server.key, json!({"url": "http://www.bad.example/logout"})),
        400,
        "blocklist",
    );
}

#[test]
fn a_preview_shows_every_target_as_text_and_none_behind_a_password_or_a_limit() {
    let server = Server::with(&FLAGS);
    let rules = json!([{"if": {"device": ["ios"]}, "url": "https://ios.example/?a=1&b='x'"}]);
    link(&server, "Docs/a", json!({"rules": rules, "ignore_case": true, "title": "private"}));
    link(&server, "p?id=1", json!({"match_query": true}));
    link(&server, "locked", json!({"password": "pw"}));
    link(&server, "once", json!({"max_clicks": 1}));
    let page = server.get("/-/preview/docs/A").expect(200);
    assert!(page.header("content-security-policy").is_some());
    let page = page.text();
    assert!(
        page.contains(TARGET)
            && page.contains("?a=1&amp;b=&apos;x&apos;")
            && !page.contains("private"),
        "{page}"
    );
    assert!(server.get("/-/preview/p?id=1").expect(200).text().contains(TARGET));
    for code in ["locked", "once"] {
        assert!(
            !server.get(&format!("/-/preview/{code}")).expect(200).text().contains("example.com")
        );
    }
    server.get("/once").expect(302);
    assert_eq!(read(&server, "Docs%2Fa")["clicks"], 0);
    let form = server.get("/-/report?url=%22%3E%3Cscript%3E").expect(200).text();
    assert!(form.contains("&quot;&gt;&lt;script&gt;"));
}

#[test]
fn the_pages_are_off_by_default_and_help_nobody_to_guess_codes() {
    let mut server = Server::start();
    link(&server, "c", json!({}));
    ["/-/preview/c", "/-/report"].iter().for_each(|path| drop(server.get(path).expect(404)));
    report(&server, 0, "c", "").expect(404);
    assert!(!server.get("/").text().contains("Shorten a link"));
    server.restart_with(&["--anonymous", "--miss-rate", "1"]);
    assert!(server.get("/").text().contains("Shorten a link"));
    server.get("/-/preview/c").expect(200);
    wait_until("misses of the preview to stop visits", || {
        server.get("/-/preview/none");
        [server.get("/c"), server.get("/-/preview/c")].iter().all(|reply| reply.status == 429)
    });
    server.restart_with(&["--anonymous"]);
    assert!((0..3000).any(|_| server.get("/-/preview/c").status == 429));
}

#[test]
fn reports_queue_up_until_they_are_closed_or_their_link_is_deleted() {
    let mut server = Server::with(&FLAGS);
    put_domain(&server, "b.example", json!({})).expect(201);
    link(&server, "c", json!({"url": BAD}));
    link(&server, "d", json!({"domain": "b.example"}));
    for (sender, url) in
        [" https://sho.example/c#x ", "sho.example/c", "c", "/c", "http://B.example/d"]
            .iter()
            .enumerate()
    {
        report(&server, sender, url, &format!("<phish> {sender}")).expect(200);
    }
    report(&server, 0, "c", "again").expect(200);
    assert!(
        report(&server, 9, "https://other.example/c", "my words")
            .expect(400)
            .text()
            .contains("my words")
    );
    report(&server, 9, "none", "").expect(404);
    report(&server, 9, "c", &"é".repeat(1001)).expect(400);
    patch(&server, "c", json!({"url": TARGET})).expect(200);
    server.cli(&["compact"]).expect(0);
    server.restart();
    let open = reports(&server);
    let mut reasons =
        Vec::from_iter(open.as_array().unwrap().iter().map(|it| it["reason"].as_str().unwrap()));
    reasons.sort_unstable();
    assert_eq!(reasons, ["<phish> 1", "<phish> 2", "<phish> 3", "<phish> 4", "again"]);
    assert!(open.as_array().unwrap().iter().all(|it| it["edited_since"] == (it["code"] == "c")));
    assert!(!holds(server.folder(), "10.0.0."));
    let first = get(&server, "/api/v1/reports?limit=2");
    let rest =
        get(&server, &format!("/api/v1/reports?cursor={}", first["next_cursor"].as_str().unwrap()));
    assert_eq!((&first["total"], &rest["reports"][0]), (&json!(5), &open[2]));

    let id = open[0]["id"].as_str().unwrap();
    server.cli(&["reports", "close", id]).expect(0);
    server.cli(&["reports", "close", id]).expect(1);
    server.admin("DELETE", "/api/v1/links/c").send().expect(204);
    assert_eq!(column(&reports(&server), "code"), json!(["d"]));
    assert!(server.cli(&["reports"]).expect(0).stdout.contains("<phish> 4"));
}

#[test]
fn a_flood_of_reports_is_refused_or_pushes_out_only_its_own_links() {
    let server = Server::with(&FLAGS);
    ["quiet", "flooded"].iter().for_each(|alias| drop(link(&server, alias, json!({}))));
    report(&server, 0, "quiet", "first").expect(200);
    let statuses = Vec::from_iter((0..14).map(|_| report(&server, 1, "flooded", "").status));
    assert!(statuses[..10] == [200; 10] && statuses.contains(&429), "{statuses:?}");
    (2..60)
        .for_each(|sender| drop(report(&server, sender, "flooded", &"x".repeat(1000)).expect(200)));
    wait_until("the link's bound", || reports(&server).as_array().unwrap().len() < 30);
    assert_eq!(reports(&server)[0]["reason"], "first");
}

#[test]
fn a_banned_target_is_only_for_admins_until_its_link_is_unblocked_or_deleted() {
    let mut server = Server::with(&["--anonymous"]);
    let (ann, editor) =
        (server.create_key("ann", "writer"), server.create_key("support", "editor"));
    let ruled = "https://bad.example/ios";
    link(&server, "bad", json!({"url": BAD, "rules": [{"if": {"device": ["ios"]}, "url": ruled}]}));
    for alias in ["twin", "spare"] {
        post(
            &server,
            &ann,
            json!({"url": if alias == "twin" { BAD } else { TARGET }, "alias": alias}),
        )
        .expect(201);
    }
    refused(patch(&server, "bad", json!({"ban_target": true})), 400, "only with blocked");
    let ban = json!({"blocked": true, "ban_target": true});
    server.request("PATCH", "/api/v1/links/bad").key(&editor).json(&ban).send().expect(200);
    server.cli(&["compact"]).expect(0);
    server.restart();

    let edit = |code: &str, fields| {
        server.request("PATCH", &format!("{LINKS}/{code}")).key(&ann).json(&fields).send()
    };
    for reply in [
        server.request("POST", LINKS).json(&json!({"url": "http://BAD.example/login/#new"})).send(),
        post(&server, &editor, json!({"url": ruled})),
        post(&server, &ann, json!({"url": BAD, "if_exists": "reuse"})),
        post(&server, &ann, json!({"url": TARGET, "rules": [{"url": BAD}]})),
        edit("spare", json!({"url": BAD})),
    ] {
        refused(reply, 403, "banned");
    }
    let rows =
        json!([{"url": BAD}, {"url": BAD, "alias": "spare"}, {"url": "https://bad.example/other"}]);
    assert_eq!(
        send_batch(&server, &ann, json!({"links": rows, "overwrite": true})),
        [403, 403, 201]
    );
    edit("twin", json!({"title": "It keeps its target"})).expect(200);
    server.request("DELETE", "/api/v1/links/twin?trash=true").key(&ann).send().expect(204);
    refused(server.request("POST", "/api/v1/links/twin/restore").key(&ann).send(), 403, "banned");

    link(&server, "second", json!({"url": BAD, "blocked": true, "ban_target": true}));
    assert_eq!(patch(&server, "bad", json!({"blocked": false})).json()["ban_target"], false);
    assert_eq!([ruled, BAD].map(|url| post(&server, &ann, json!({"url": url})).status), [201, 403]);
    for format in ["csv", "jsonl"] {
        let export =
            server.cli(&["export", "--state", "blocked", "--format", format]).expect(0).stdout;
        server.admin("DELETE", "/api/v1/links/second").send().expect(204);
        post(&server, &ann, json!({"url": BAD})).expect(201);
        server.admin("POST", "/api/v1/import").body(export).send().expect(200);
        post(&server, &ann, json!({"url": BAD})).expect(403);
    }
}

#[test]
fn a_preview_and_a_report_have_what_the_link_forwards_and_no_other_site_can_send_one() {
    let server = Server::with(&FLAGS);
    link(
        &server,
        "f",
        json!({"url": "https://bad.example/a", "forward_path": true, "forward_query": true}),
    );
    let page = server.get("/-/preview/f/login?id=7").expect(200).text();
    assert!(
        page.contains(">https://bad.example/a/login?id=7<") && page.contains("f%2Flogin%3Fid%3D7"),
        "{page}"
    );
    report(&server, 0, "sho.example/f/login?id=7", "").expect(200);
    report(&server, 1, &format!("f/{}", "x".repeat(3000)), "").expect(400);
    server
        .request("POST", "/-/report")
        .header("Sec-Fetch-Site", "cross-site")
        .body("url=f")
        .send()
        .expect(403);
    assert_eq!(column(&reports(&server), "url"), json!(["https://sho.example/f/login?id=7"]));
}

#[test]
fn a_ban_outlasts_a_retarget_and_the_purge_and_no_spare_link_wakes_up_past_it() {
    let server = Server::with(&["--purge-expired-after", "1s"]);
    let (ann, editor) =
        (server.create_key("ann", "writer"), server.create_key("support", "editor"));
    let edit = |key: &str, code: &str, fields| {
        server.request("PATCH", &format!("{LINKS}/{code}")).key(key).json(&fields).send()
    };
    link(&server, "spare", json!({"url": BAD, "owner": "ann", "active": false}));
    link(&server, "bad", json!({"url": BAD, "redirect_status": 410}));
    link(&server, "other", json!({}));
    edit(&editor, "bad", json!({"blocked": true, "ban_target": true})).expect(200);
    refused(edit(&ann, "spare", json!({"active": true})), 403, "banned");
    refused(edit(&editor, "other", json!({"url": BAD, "blocked": true})), 403, "banned");

    edit(&editor, "bad", json!({"url": TARGET, "redirect_status": 302})).expect(200);
    for code in ["bad", "other"] {
        patch(&server, code, json!({"expires_at": rfc3339(now() - 9000)})).expect(200);
    }
    wait_until("the purge", || server.admin("GET", "/api/v1/links/other").send().status == 404);
    assert_eq!(
        [BAD, TARGET].map(|url| post(&server, &ann, json!({"url": url})).status),
        [403, 201]
    );
    edit(&editor, "bad", json!({"blocked": false})).expect(200);
    edit(&ann, "spare", json!({"active": true})).expect(200);
}
