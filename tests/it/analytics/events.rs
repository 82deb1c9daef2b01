//! Clicks to a file and to a webhook.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::*;

const SECRET: &str = "whsec_bm90IGEgc2VjcmV0LCBvbmx5IGZvciB0aGUgdGVzdHM=";

fn lines_of(path: &Path, count: usize) -> Vec<String> {
    wait_for(&format!("{count} lines"), || {
        let text = fs::read_to_string(path).ok().filter(|text| text.ends_with('\n'))?;
        Some(text.lines().map(String::from).collect::<Vec<_>>()).filter(|all| all.len() == count)
    })
}

#[test]
fn the_file_gets_a_line_for_each_click_and_is_opened_again_on_sighup() {
    let folder = tempfile::tempdir().unwrap();
    let [path, rotated] = ["clicks.log", "clicks.log.1"].map(|name| folder.path().join(name));
    fs::write(&path, "{\"half a li").unwrap();
    let mut server = Server::with(&["--events-file", path.to_str().unwrap()]);
    create(&server, "sale");
    visit(&server, "sale", &[("User-Agent", FIREFOX), ("Referer", "https://news.example/\"")], 3);
    let event: Value = serde_json::from_str(&lines_of(&path, 4)[1]).unwrap();
    assert_eq!((&event["code"], &event["address"]), (&json!("sale"), &json!("127.0.0.0")));
    assert_eq!(event["referrer_url"], "https://news.example/\"");

    fs::rename(&path, &rotated).unwrap();
    server.signal(Signal::HUP);
    server.wait_for_log("reloaded");
    click(&server, "sale", 2);
    server.stop();
    assert_eq!((lines_of(&rotated, 4).len(), lines_of(&path, 2).len()), (4, 2));
}

fn start_receiver() -> Option<Peer> {
    Peer::start("webhook_receiver.py", SECRET, "standardwebhooks", "standardwebhooks")
}

fn seen(receiver: &Peer) -> Value {
    serde_json::from_str(&receiver.post("/seen", "")).unwrap()
}

#[test]
fn a_webhook_that_fails_hangs_and_comes_back_gets_every_event_signed() {
    let Some(receiver) = start_receiver() else { return };
    let url = format!("http://{}/hook?token=hunter2", receiver.address);
    let mut server = Server::with(&["--events-webhook", &url, "--events-webhook-secret", SECRET]);
    create(&server, "sale");
    for (fault, logged) in [("500", "status 500"), ("403", "status 403"), ("hang", "timeout")] {
        receiver.fault(fault);
        click(&server, "sale", 500);
        server.wait_for_log(logged);
    }
    assert!(!server.logs().contains("hunter2"));
    server.restart();
    receiver.fault("none");
    wait_until("the backlog", || metric(&server, "sink_events_total{sink=\"webhook\"}") == 1500);

    let seen = seen(&receiver);
    let events = seen["events"].as_array().unwrap();
    let ids: HashSet<_> = events.iter().map(|event| event["id"].as_str().unwrap()).collect();
    assert_eq!((events.len(), ids.len(), &events[0]["code"]), (1500, 1500, &json!("sale")));
    assert_eq!(seen["messages"]["500"][0], seen["messages"]["none"][0], "a retry keeps its ID");
    assert!(seen["sizes"].as_array().unwrap().iter().all(|size| size.as_u64() < Some(100_000)));
}

#[test]
fn the_receiver_refuses_another_secret() {
    let Some(receiver) = start_receiver() else { return };
    let url = format!("http://{}/", receiver.address);
    let server = Server::with(&["--events-webhook", &url, "--events-webhook-secret=whsec_b3RoZXI"]);
    create(&server, "sale");
    click(&server, "sale", 1);
    server.wait_for_log("wrong signature");
    assert_eq!(seen(&receiver)["events"], json!([]));
}
