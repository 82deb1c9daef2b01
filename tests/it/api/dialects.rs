//! `/urls`, and `/api/shorten` with `/api/info`.

use super::*;

#[test]
fn the_urls_dialect_creates_once_and_redirects_with_a_body() {
    let server = Server::with(&BASE_URL);
    let create = |url| server.admin("POST", "/urls").json(&json!({"longUrl": url})).send();
    let made = create(TARGET).expect(201).json();
    create(TARGET).expect(409);
    refused(create("no"), 400, "longUrl");

    let code = made["shortUrl"].as_str().unwrap().strip_prefix("https://sho.example/").unwrap();
    let visit = server.get(&format!("/urls/{code}")).expect(301);
    assert_eq!((visit.location(), visit.header("cache-control")), (Some(TARGET), Some("no-store")));
    assert_eq!(visit.json(), made);
    await_clicks(&server, code, 1);

    link(&server, "once", json!({"max_clicks": 1}));
    assert_eq!(server.get("/urls/once").expect(301).json()["shortUrl"], "https://sho.example/once");
    server.get("/urls/once").expect(404);
}

#[test]
fn the_shorten_dialect_answers_with_codes_and_unix_times() {
    let server = Server::with(&["--anonymous"]);
    let shorten = |body| server.request("POST", "/api/shorten").json(&body).send();
    for secs in [0, 100] {
        let made = shorten(json!({"url": TARGET, "expire_seconds": secs})).expect(200).json();
        assert_eq!(json!([made["code"], made["msg"]]), json!([0, "ok"]));
        let code = made["short_url"].as_str().unwrap().rsplit('/').next().unwrap();
        server.get(&format!("/{code}")).expect(302);
        await_clicks(&server, code, 1);
        let info = server.get(&format!("/api/info?sid={code}")).expect(200).json()["info"].take();
        let end = if secs == 0 { 0 } else { info["created_at"].as_i64().unwrap() + secs };
        assert_eq!(
            info,
            json!({"origin_url": TARGET, "created_at": info["created_at"], "expired_at": end, "counter": 1})
        );
        patch(&server, code, json!({"active": false})).expect(200);
        server.get(&format!("/api/info?sid={code}")).expect(404);
    }
    let failure = shorten(json!({"url": TARGET, "expire_seconds": -1})).expect(400).json();
    assert!(failure["code"] == 400 && failure["msg"].as_str().unwrap().contains("expire_seconds"));
    assert_eq!(shorten(json!({"url": "x".repeat(300_000)})).expect(413).json()["code"], 413);

    let never = link(&server, "never", json!({"expires_at": "9999-12-31T23:59:59Z"}));
    assert_eq!(never["expires_at"], "9999-12-30T22:00:00Z");
    link(&server, "keyed", json!({"expires_at": "2001-09-09T01:46:40Z"}));
    assert_eq!(server.get("/api/info?sid=keyed").expect(404).json()["code"], 404);
    assert_eq!(
        server.admin("GET", "/api/info?sid=keyed").send().json()["info"]["expired_at"],
        1_000_000_000
    );
}
