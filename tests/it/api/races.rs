//! Many clients at one link, on several workers.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

const WORKERS: [&str; 2] = ["--workers", "3"];

#[test]
fn one_claim_on_an_alias_wins_and_survives_a_kill() {
    let mut server = Server::with(&WORKERS);
    for round in 0..5 {
        let alias = format!("race{round}");
        let claim = |n| json!({"url": format!("{TARGET}{n}"), "alias": alias});
        let replies = at_once(16, |n| post(&server, &server.key, claim(n)).status);
        assert_eq!((count(&replies, 201), count(&replies, 409)), (1, 15));
        if round == 0 {
            server.kill();
            server.launch();
        }
        let winner = replies.iter().position(|&status| status == 201).unwrap();
        assert_eq!(leads(&server, &format!("/{alias}")), format!("{TARGET}{winner}"));
    }
}

#[test]
fn one_edit_of_a_version_wins_and_survives_a_kill() {
    let mut server = Server::with(&WORKERS);
    let made = post(&server, &server.key, json!({"url": TARGET, "alias": "c"}));
    let edit = |server: &Server, n: usize| {
        let request = server
            .admin("PATCH", "/api/v1/links/c")
            .header("If-Match", made.header("etag").unwrap());
        request.json(&json!({"url": format!("{TARGET}{n}")})).send().status
    };
    let replies = at_once(16, |n| edit(&server, n));
    assert_eq!((count(&replies, 200), count(&replies, 412)), (1, 15));
    server.kill();
    server.launch();
    assert_eq!(edit(&server, 99), 412);
    let winner = replies.iter().position(|&status| status == 200).unwrap();
    assert_eq!(leads(&server, "/c"), format!("{TARGET}{winner}"));
}

#[test]
fn parallel_edits_of_different_fields_all_last() {
    let server = Server::with(&WORKERS);
    link(&server, "c", json!({}));
    let edits = [
        ("title", json!("t")),
        ("tags", json!(["x"])),
        ("active", json!(false)),
        ("max_clicks", json!(7)),
    ];
    at_once(edits.len(), |n| patch(&server, "c", json!({edits[n].0: edits[n].1})).expect(200));
    let link = read(&server, "c");
    edits.iter().for_each(|(field, value)| assert_eq!(link[field], *value));
}

#[test]
fn exactly_max_clicks_visits_get_through_across_a_kill() {
    let mut server = Server::with(&WORKERS);
    link(&server, "c", json!({"max_clicks": 50}));
    let visit = |server: &Server, each| {
        at_once(10, |_| (0..each).map(|_| server.get("/c").status).collect::<Vec<_>>()).concat()
    };
    assert_eq!(count(&visit(&server, 2), 302), 20);
    server.kill();
    server.launch();
    let replies = visit(&server, 8);
    assert_eq!((count(&replies, 302), count(&replies, 404)), (30, 50));
}

#[test]
fn a_kill_amid_visits_never_lets_too_many_through() {
    const CLIENTS: usize = 8;
    let mut server = Server::with(&WORKERS);
    link(&server, "c", json!({"max_clicks": 100}));
    let (visit, through) = (server.request("GET", "/c"), AtomicUsize::new(0));
    let visit_while_served = |server: &Server| {
        at_once(CLIENTS, |_| {
            while visit.try_send().is_ok_and(|reply| reply.status == 302) {
                if through.fetch_add(1, SeqCst) == 30 {
                    server.signal(crate::support::Signal::KILL);
                }
            }
        })
    };
    visit_while_served(&server);
    server.wait();
    server.launch();
    visit_while_served(&server);
    // A visit that was spent, but not yet answered, is lost with the process.
    assert!((100 - CLIENTS..=100).contains(&through.load(SeqCst)), "{through:?}");
    server.get("/c").expect(404);
}

#[test]
fn two_edits_cannot_each_make_half_of_a_loop() {
    let server = Server::with(&WORKERS);
    for round in 0..10 {
        let codes = [format!("a{round}"), format!("b{round}")];
        codes.iter().for_each(|code| drop(link(&server, code, json!({}))));
        let replies = at_once(2, |n| {
            patch(&server, &codes[n], json!({"url": format!("{}/{}", server.url(), codes[1 - n])}))
                .status
        });
        assert_eq!((count(&replies, 200), count(&replies, 400)), (1, 1));
    }
}
