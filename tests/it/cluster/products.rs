//! The APIs of other products on a cluster of shards.

use super::postgres::Postgres;
use super::shards::plan;
use super::{aliased, fill};
use crate::support::{Server, wait_until};

#[test]
fn one_nodes_api_sees_every_shard_and_reserves_its_paths_on_all_nodes() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1]);
    nodes.iter_mut().for_each(Server::launch);
    let [plain, serving] = &mut nodes[..] else { unreachable!() };
    fill(plain, 9);
    // Some of these are on each shard.
    for alias in ["rest/a", "rest/b", "rest/c", "rest/d"] {
        plain.create(aliased(alias));
        serving.stop();
        serving.settings.args.push("--compat=shlink".into());
        assert!(serving.try_launch().unwrap_err().expect(2).stderr.contains(alias));
        serving.settings.args.pop();
        serving.launch();
        plain.cli(&["remove", alias]).expect(0);
    }
    serving.settings.args.push("--compat=shlink".into());
    serving.restart();
    let list = serving
        .request("GET", "/rest/v3/short-urls?orderBy=shortCode-DESC")
        .header("X-Api-Key", &plain.key);
    let page = list.send().expect(200).json()["shortUrls"].take();
    assert!(
        page["data"][0]["shortCode"] == "l8" && page["pagination"]["totalItems"] == 9,
        "{page}"
    );

    let tried = |alias| {
        let batch = serde_json::json!({"dry_run": true, "links": [aliased(alias)]});
        plain.admin("POST", "/api/v1/batch").json(&batch).send().json()["results"][0]["status"]
            .take()
    };
    wait_until("the other node to hear of it", || tried("rest/e") == 400);
    assert_eq!(tried("yourls-api.php"), 201);
}
