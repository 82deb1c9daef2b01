//! A node keeps room on its disk for compaction, deletes and revocations.

use serde_json::json;

use super::node_of;
use super::postgres::Postgres;
use crate::durability::faults::SmallDisk;
use crate::support::{skip, wait_until};

#[test]
fn a_node_that_is_short_of_room_refuses_creates_and_goes_on_following() {
    let Some(postgres) = Postgres::start() else { return };
    let mut node = node_of(&postgres.url()).prepare();
    let Some(disk) = SmallDisk::mount(&mut node) else {
        return skip("cannot mount a tmpfs in a user namespace");
    };
    node.launch();
    node.key = std::fs::read_to_string(disk.file(&node, "admin.key")).unwrap().trim().into();
    let url = format!("https://example.com/{}", "a".repeat(20_000));
    let create = |number: usize| {
        let link = json!({"url": url, "alias": format!("l{number}")});
        node.admin("POST", "/api/v1/links").json(&link).send()
    };
    let made = (0..200).take_while(|number| create(*number).status == 201).count();
    assert!(create(200).expect(503).detail().contains("disk is full"));
    node.get("/-/ready").expect(200);
    for number in 0..made {
        node.admin("DELETE", &format!("/api/v1/links/l{number}")).send().expect(204);
    }
    for number in 200..200 + made / 2 {
        wait_until("a link can be made", || create(number).status == 201);
    }
}
