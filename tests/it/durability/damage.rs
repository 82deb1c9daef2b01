//! Torn writes, damaged files, `check` and `repair`.

use super::*;

const FIRST: &str = "links-00000001.log";
/// The first change that has a history begins a segment of format 2.
const LAST: &str = "links-00000002.log";

fn stopped_with(aliases: &[&str]) -> Server {
    let mut server = Server::start();
    aliases.iter().for_each(|alias| drop(add(&server, alias)));
    server.stop();
    server
}

fn flip_target(server: &Server, alias: &str) {
    alter(&server.data().join(LAST), |bytes| {
        let at = find(bytes, &target_of(alias)).unwrap();
        bytes[at + 10] ^= 1;
    });
}

/// The start must be refused, with the folder untouched.
#[track_caller]
pub fn refusal(server: &mut Server) -> String {
    let before = files(&server.data());
    let ended = server.try_launch().unwrap_err().expect(1);
    on_folder(server, &["check"]).expect(1);
    assert!(files(&server.data()) == before, "the folder was changed");
    ended.stderr
}

#[test]
fn a_torn_tail_is_cut_off_and_kept() {
    let mut server = Server::start();
    add(&server, "whole");
    add(&server, "torn");
    server.kill();
    alter(&server.data().join(LAST), |bytes| bytes.truncate(bytes.len() - 5));
    assert!(on_folder(&server, &["check"]).expect(0).stdout.contains("torn write"));
    server.launch();
    server.wait_for_log("torn write");
    assert_serves(&server, "whole");
    server.get("/torn").expect(404);
    add(&server, "later");
    server.restart();
    assert_serves(&server, "later");
    server.stop();
    let kept = files(&server.data())
        .into_iter()
        .find(|(path, _)| path.file_name().unwrap().to_str().unwrap().starts_with("torn-"));
    assert!(find(&kept.unwrap().1, &target_of("torn")).is_some());
}

#[test]
fn damage_to_the_last_change_after_a_clean_stop_is_no_torn_tail() {
    let mut server = stopped_with(&["first", "last"]);
    flip_target(&server, "last");
    let message = refusal(&mut server);
    assert!(
        [LAST, "offset", "shorthop repair"].iter().all(|part| message.contains(part)),
        "{message}"
    );
}

#[test]
fn a_damaged_length_is_no_torn_tail() {
    let mut server = Server::start();
    ["first", "second", "third"].iter().for_each(|alias| drop(add(&server, alias)));
    server.kill();
    alter(&server.data().join(LAST), |bytes| {
        let record = find(bytes, "second").unwrap() - 26;
        bytes[record - 14] = 0x7f;
    });
    refusal(&mut server);
    assert!(on_folder(&server, &["repair"]).expect(0).stdout.contains("Every record was saved"));
    server.launch();
    ["first", "second", "third"].iter().for_each(|alias| assert_serves(&server, alias));
}

#[test]
fn repair_saves_the_rest_of_a_batch_names_its_loss_and_keeps_the_original() {
    let mut server = Server::start();
    let rows = ["one", "two", "three", "gone"]
        .map(|alias| json!({"url": target_of(alias), "alias": alias}));
    server.admin("POST", "/api/v1/batch").json(&json!({"links": rows})).send().expect(200);
    server.admin("DELETE", "/api/v1/links/gone").send().expect(204);
    assert_serves(&server, "three");
    server.stop();
    flip_target(&server, "two");
    let damaged = std::fs::read(server.data().join(LAST)).unwrap();
    refusal(&mut server);

    let report = on_folder(&server, &["repair"]).expect(0).stdout;
    assert!(report.contains("the link \"two\"") && !report.contains("three"), "{report}");
    assert!(files(&server.data()).values().any(|bytes| *bytes == damaged));
    assert!(on_folder(&server, &["repair"]).expect(0).stdout.contains("needed no repair"));
    server.launch();
    assert_eq!(show(&server, "three")["clicks"], 1);
    assert_serves(&server, "one");
    server.get("/two").expect(404);
    server.get("/gone").expect(404);
    add(&server, "two");
}

#[test]
fn repair_outlives_the_loss_of_the_start_of_the_log() {
    let mut server = stopped_with(&["kept"]);
    alter(&server.data().join(FIRST), |bytes| bytes.fill(0));
    refusal(&mut server);
    on_folder(&server, &["repair"]).expect(0);
    server.launch();
    assert_serves(&server, "kept");
    server.create(json!({"url": "https://example.com/"}));
}

#[test]
fn a_missing_segment_is_noticed_wherever_it_was() {
    use shorthop::store::{Create, Store};
    for missing in 0..3 {
        let mut server = Server::builder().prepare();
        let store = Store::open(&server.data(), model::options()).unwrap();
        while !server.data().join("links-00000003.log").exists() {
            store
                .change(Create::new(0, None, model::spec("https://example.com/")).into(), 1)
                .unwrap();
        }
        drop(store);
        let name = format!("links-0000000{}.log", missing + 1);
        std::fs::remove_file(server.data().join(&name)).unwrap();
        let message = refusal(&mut server);
        assert!(message.contains(&name) && message.contains("missing"), "{message}");
        let report = on_folder(&server, &["repair"]).expect(0).stdout;
        assert!(report.contains(&format!("{name}: the file is missing")), "{report}");
        server.launch();
    }
}

#[test]
fn a_damaged_clicks_file_costs_no_link() {
    let mut server = Server::start();
    add(&server, "clicked");
    assert_serves(&server, "clicked");
    server.stop();
    alter(&server.data().join("clicks"), |bytes| bytes.fill(0xff));
    assert!(on_folder(&server, &["check"]).expect(1).stdout.contains("clicks file"));
    server.launch();
    server.wait_for_log("clicks file is damaged");
    assert_serves(&server, "clicked");
    server.stop();
    on_folder(&server, &["check"]).expect(0);
}

#[test]
fn a_missing_clicks_file_is_reported() {
    let mut server = stopped_with(&["link"]);
    on_folder(&server, &["check"]).expect(0);
    assert!(!server.logs().contains("clicks file"));
    let remove = |server: &Server| std::fs::remove_file(server.data().join("clicks")).unwrap();
    remove(&server);
    assert!(on_folder(&server, &["check"]).expect(1).stdout.contains("clicks file is missing"));
    server.launch();
    server.wait_for_log("clicks file is missing");
    server.stop();
    remove(&server);
    assert!(on_folder(&server, &["repair"]).expect(0).stdout.contains("clicks file was missing"));
    on_folder(&server, &["check"]).expect(0);
}

#[test]
fn folder_commands_leave_a_running_server_alone() {
    let server = Server::start();
    assert!(on_folder(&server, &["repair"]).expect(1).stderr.contains("in use"));
}

#[test]
fn newer_formats_are_refused_untouched() {
    for name in [FIRST, "clicks"] {
        let mut server = Server::start();
        add(&server, "link");
        assert_serves(&server, "link");
        server.stop();
        alter(&server.data().join(name), |bytes| (bytes[8], bytes[16]) = (200, !bytes[16]));
        let before = files(&server.data());
        assert!(refusal(&mut server).contains("newer"));
        assert!(on_folder(&server, &["repair"]).expect(1).stderr.contains("newer"));
        assert!(files(&server.data()) == before);
    }
}

#[test]
fn a_flipped_bit_in_a_version_is_damage_and_no_newer_format() {
    let mut server = Server::start();
    add(&server, "link");
    assert_serves(&server, "link");
    server.stop();
    [FIRST, "clicks"]
        .iter()
        .for_each(|name| alter(&server.data().join(name), |bytes| bytes[9] ^= 1));
    assert!(refusal(&mut server).contains("shorthop repair"));
    on_folder(&server, &["repair"]).expect(0);
    server.launch();
    assert_eq!(show(&server, "link")["clicks"], 1);
}

#[test]
fn losing_the_end_of_a_sealed_log_with_its_seal_is_noticed() {
    let mut server = stopped_with(&["first", "last"]);
    alter(&server.data().join(LAST), |bytes| {
        bytes.truncate(find(bytes, "last").unwrap() - 26 - 32)
    });
    assert!(refusal(&mut server).contains("held more"));
    assert!(on_folder(&server, &["repair"]).expect(0).stdout.contains("cut short"));
    server.launch();
    assert_serves(&server, "first");
}

#[test]
fn a_folder_that_lost_its_log_does_not_pass_for_a_new_one() {
    let mut server = stopped_with(&["link"]);
    [FIRST, LAST].iter().for_each(|name| std::fs::remove_file(server.data().join(name)).unwrap());
    assert!(refusal(&mut server).contains("missing"));
    assert!(on_folder(&server, &["repair"]).expect(0).stdout.contains("the file is missing"));
    server.launch();
}

#[test]
fn a_code_in_a_damaged_last_batch_is_not_issued_again() {
    let mut server = Server::start();
    let generate =
        |server: &Server| server.create(json!({"url": target_of("generated")}))["code"].clone();
    let lost = generate(&server);
    server.kill();
    flip_target(&server, "generated");
    server.launch();
    assert_ne!(generate(&server), lost);
}
