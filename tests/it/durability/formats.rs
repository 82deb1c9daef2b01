//! Data keeps opening. Each folder `tests/fixtures/format-N` was written by the first version that
//! had that format, and must never be written again: a later format gets a fixture beside it.

use shorthop::store::OpenError;
use shorthop::store::disk::Folder;
use shorthop::store::log::stopped::{FILE_NAME, reached};

use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn fixture(name: &str) -> PathBuf {
    Path::new(FIXTURES).join("format-1").join(name)
}

fn server_on_copy_of(folder: &Path) -> Server {
    let server = Server::builder().prepare();
    for (path, bytes) in files(folder) {
        let copy = server.data().join(path.strip_prefix(folder).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::write(copy, bytes).unwrap();
    }
    server
}

/// `expected.json` has the fixture's keys, and what the API answered when it was written.
fn assert_holds_the_fixture(server: &mut Server) {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(fixture("expected.json")).unwrap()).unwrap();
    let key = |name: &str| expected["keys"][name].as_str().unwrap();
    on_folder(server, &["check"]).expect(0);
    server.settings = Server::builder().args(&[
        "--base-url",
        "https://s.example",
        "--analytics-retention",
        "forever",
    ]);
    server.launch();
    for (path, answer) in expected["answers"].as_object().unwrap() {
        assert_has(
            &server.request("GET", path).key(key("admin")).send().expect(200).json(),
            answer,
            path,
        );
    }
    assert_serves(server, "plain");
    server.get("/ANYCASE/more?q=1").expect(308);
    server.get("/spent").expect(404);
    let form = server
        .request("POST", "/locked")
        .header("Content-Type", "application/x-www-form-urlencoded");
    form.body("password=sesame").send().expect(303);
    server.request("GET", "/api/v1/links").key(key("revoked")).send().expect(401);
    let remake = json!({"url": "https://example.com/", "alias": "deleted"});
    server.request("POST", "/api/v1/links").key(key("writer")).json(&remake).send().expect(409);
    server.create(json!({"url": "https://example.com/"}));
}

/// Later versions may add fields.
fn assert_has(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (_, Value::Object(fields)) => fields
            .iter()
            .for_each(|(name, value)| assert_has(&found[name], value, &format!("{place}.{name}"))),
        (Value::Array(found), Value::Array(items)) if found.len() == items.len() => {
            found.iter().zip(items).for_each(|(found, item)| assert_has(found, item, place));
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

#[test]
fn a_folder_of_the_first_format_opens_whole() {
    assert_holds_the_fixture(&mut server_on_copy_of(&fixture("data")));
}

#[test]
fn a_backup_of_the_first_format_restores_whole() {
    let mut server = Server::builder().prepare();
    on_folder(&server, &["restore", fixture("backup.tar").to_str().unwrap()]).expect(0);
    // Or the start would add a key.
    std::fs::copy(fixture("data/admin.key"), server.data().join("admin.key")).unwrap();
    assert_holds_the_fixture(&mut server);
}

/// The fixture is what [`newer::with_optional_parts`] made: a segment of each format.
#[test]
fn a_folder_and_a_backup_of_the_second_format_open_whole() {
    let fixture = Path::new(FIXTURES).join("format-2");
    let restored = Server::builder().prepare();
    on_folder(&restored, &["restore", fixture.join("backup.tar").to_str().unwrap()]).expect(0);
    for mut server in [server_on_copy_of(&fixture.join("data")), restored] {
        on_folder(&server, &["check"]).expect(0);
        server.launch();
        assert_serves(&server, "link");
        assert_serves(&server, "other");
        assert_eq!(show(&server, "link")["max_clicks"], 100);
        server.stop();
        newer::assert_has_marks(&server);
    }
}

/// The link `few` has 3 of 5 visits spent. `remade` had one spent, and was deleted and made again.
#[test]
fn a_folder_with_records_of_spent_visits_opens_whole() {
    let mut server = server_on_copy_of(&Path::new(FIXTURES).join("format-2/spent"));
    on_folder(&server, &["check"]).expect(0);
    server.launch();
    spent::assert_has_left(&server, "few", 2);
    spent::assert_has_left(&server, "remade", 5);
}

/// `site.json` has what the API answered when the fixture was written.
#[test]
fn a_folder_with_rules_patterns_and_files_opens_whole() {
    let fixture = Path::new(FIXTURES).join("format-2");
    let mut server = server_on_copy_of(&fixture.join("site"));
    on_folder(&server, &["check"]).expect(0);
    let flags = ["--base-url=https://s.example", "--history=5200w"];
    server.settings = Server::builder().args(&flags);
    server.launch();
    let expected = std::fs::read(fixture.join("site.json")).unwrap();
    let expected: serde_json::Map<_, _> = serde_json::from_slice(&expected).unwrap();
    for (path, answer) in &expected {
        assert_has(&server.admin("GET", path).send().expect(200).json(), answer, path);
    }
    assert_eq!(server.get("/index.php?b=2&a=1").location(), Some("https://example.com/query"));
    let again = json!({"url": "https://example.com/keyed", "import_key": "row-1"});
    let again = server.admin("POST", "/api/v1/links").json(&again).send().expect(200).json();
    assert_eq!(again["title"], "Made with a key");
}

/// `history.json` has the server's flags, a session's cookie, an editor's key, and what the API answered
/// when the fixture was written. The folder also holds a report, which is kept for only 90 days.
#[test]
fn a_folder_with_history_a_ban_and_a_session_opens_whole() {
    let fixture = Path::new(FIXTURES).join("format-2");
    let mut server = server_on_copy_of(&fixture.join("history"));
    on_folder(&server, &["check"]).expect(0);
    let expected = std::fs::read(fixture.join("history.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    server.settings.args = serde_json::from_value(expected["flags"].clone()).unwrap();
    server.launch();
    let [session, editor] = ["session", "editor"].map(|name| expected[name].as_str().unwrap());
    for (path, answer) in expected["answers"].as_object().unwrap() {
        let found = crate::support::with_session(server.request("GET", path), session).send();
        assert_has(&found.expect(200).json(), answer, path);
    }
    let banned = json!({"url": target_of("banned")});
    let refused = server.request("POST", "/api/v1/links").key(editor).json(&banned).send();
    assert!(refused.detail().contains("taken down"), "{}", refused.detail());
    server.admin("POST", "/api/v1/links/trashed/restore").json(&json!({})).send().expect(200);
    assert_serves(&server, "trashed");
}

#[test]
fn the_first_format_of_the_stopped_file_is_read_and_a_later_one_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (disk, path) = (Folder::lock(folder.path()).unwrap(), folder.path().join(FILE_NAME));
    std::fs::copy(fixture("stopped"), &path).unwrap();
    assert_eq!((reached(&disk, 7).unwrap(), reached(&disk, 8).unwrap()), (42, 0));

    alter(&path, |bytes| (bytes[8], bytes[39]) = (2, !bytes[39]));
    assert!(matches!(reached(&disk, 7), Err(OpenError::Newer { found: 2, .. })));
}
