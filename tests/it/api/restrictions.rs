//! Times and passwords.

use super::*;

#[test]
fn a_link_works_from_its_start_until_its_expiry_to_the_second() {
    let server = Server::start();
    let edge = now() + 2;
    link(&server, "ends", json!({"expires_at": rfc3339(edge)}));
    link(&server, "starts", json!({"starts_at": rfc3339(edge)}));
    wait_until("the edge", || {
        let (before, statuses, after) =
            (now(), [server.get("/ends").status, server.get("/starts").status], now());
        assert!(after >= edge || statuses == [302, 404], "early: {statuses:?}");
        assert!(before < edge || statuses == [404, 302], "late: {statuses:?}");
        before >= edge
    });
    assert_eq!(read(&server, "ends")["expires_at"], rfc3339(edge));
}

#[test]
fn only_links_that_expired_long_enough_ago_are_purged() {
    let mut server = Server::start();
    link(&server, "old", json!({"expires_at": rfc3339(now() - 3 * 86_400)}));
    link(&server, "recent", json!({"expires_at": rfc3339(now() - 60)}));
    link(&server, "renewed", json!({"expires_at": rfc3339(now() - 3 * 86_400)}));
    patch(&server, "renewed", json!({"expires_at": null})).expect(200);
    server.restart_with(&["--purge-expired-after", "1d"]);
    wait_until("the purge", || server.admin("GET", "/api/v1/links/old").send().status == 404);
    assert_eq!(server.admin("GET", LINKS).send().json()["links"].as_array().unwrap().len(), 2);
}

fn guess(server: &Server, path: &str, address: &str, form: &str) -> Reply {
    server.request("POST", path).header("X-Forwarded-For", address).body(form).send()
}

#[test]
fn a_password_opens_a_link_and_is_never_shown() {
    let server = Server::start();
    let made =
        link(&server, "c", json!({"password": "pä ss&", "max_clicks": 1, "forward_query": true}));
    assert!(made["has_password"] == true && !made.to_string().contains("argon2"));
    let form = server.get("/c").expect(200).text();
    assert!(form.contains("name=\"password\"") && !form.contains("example.com"));
    assert_eq!(guess(&server, "/c", "", "password=no").expect(403).location(), None);
    guess(&server, "/c", "", "").expect(403);
    let opened = guess(&server, "/c?q", "", "password=p%C3%A4+ss%26").expect(303);
    assert_eq!(opened.location(), Some("https://example.com/?q"));
    assert_eq!(opened.header("cache-control"), Some("no-store"));
    guess(&server, "/c", "", "password=p%C3%A4+ss%26").expect(404);
    await_clicks(&server, "c", 1);

    patch(&server, "c", json!({"password": "new", "max_clicks": null})).expect(200);
    guess(&server, "/c", "", "password=new").expect(303);
    patch(&server, "c", json!({"password": null})).expect(200);
    server.get("/c").expect(302);
}

#[test]
fn wrong_guesses_are_limited_and_right_ones_are_not() {
    use argon2::password_hash::PasswordHasher;
    let cheap = argon2::Argon2::from(argon2::Params::new(8, 1, 1, None).unwrap());
    let server = Server::with(&["--trusted-proxy", "127.0.0.1"]);
    link(
        &server,
        "c",
        json!({"password_hash": cheap.hash_password(b"right").unwrap().to_string()}),
    );
    (0..20)
        .for_each(|_| assert_eq!(guess(&server, "/c", "192.0.2.1", "password=right").status, 303));

    let wrong_until_limited = |address: &dyn Fn(usize) -> String| {
        (0..250)
            .take_while(|&n| guess(&server, "/c", &address(n), "password=x").status == 403)
            .count()
    };
    assert!((10..20).contains(&wrong_until_limited(&|_| "192.0.2.1".into())));
    guess(&server, "/c", "192.0.2.2", "password=right").expect(303);
    assert!((80..250).contains(&wrong_until_limited(&|n| format!("198.51.100.{n}"))));
}

#[test]
fn a_form_posted_after_the_password_was_removed_is_a_visit_that_passes_nothing_on() {
    let server = Server::start();
    let post = |code: &str, body| server.request("POST", &format!("/{code}")).body(body).send();
    for (code, fields) in [
        ("plain", json!({})),
        ("passing", json!({"redirect_status": 307})),
        ("limited", json!({"redirect_status": 308, "max_clicks": 1})),
    ] {
        link(&server, code, fields);
        assert_eq!(post(code, "password=secret").expect(303).location(), Some(TARGET));
    }
    post("limited", "password=secret").expect(404);
    post("passing", "password=secret&user=ann").expect(307);
    post("plain", "user=ann").expect(405);
}
