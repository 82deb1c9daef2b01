//! The released binary knows only format 1. It must open all that is in it, and refuse the rest.

use super::*;

fn released_on_folder(released: &str, server: &Server, args: &[&str]) -> Ran {
    run(isolated(released).args(args).arg("--data").arg(server.data()))
}

#[test]
fn the_released_binary_opens_a_folder_that_never_needed_format_2() {
    let Some(released) = released_binary() else { return };
    let mut server = Server::builder().without_history().start();
    let key = server.create_key("ann", "writer");
    add(&server, "link");
    let batch = json!({"skip_same": true, "links": [
        {"url": target_of("link"), "alias": "link"},
        {"url": target_of("once"), "alias": "once", "max_clicks": 1},
        {"url": "not a URL"},
    ]});
    let statuses = |server: &Server| {
        let request = server.admin("POST", "/api/v1/batch").header("Idempotency-Key", "one");
        let reply = request.json(&batch).send().expect(200).json();
        [0, 1, 2].map(|row| reply["results"][row]["status"].as_u64().unwrap())
    };
    assert_eq!(statuses(&server), [200, 201, 400]);
    assert_serves(&server, "once");
    server.cli(&["compact"]).expect(0);
    let backup = backups::back_up(&server);
    server.stop();

    released_on_folder(&released, &server, &["check"]).expect(0);
    let copy = Server::builder().prepare();
    released_on_folder(&released, &copy, &["restore", backup.to_str().unwrap()]).expect(0);
    server.settings = Server::builder().program(&released);
    server.launch();
    assert_serves(&server, "link");
    server.get("/once").expect(404);
    server.request("GET", "/api/v1/links").key(&key).send().expect(200);
    assert_eq!(statuses(&server), [200, 201, 400]);
}

#[test]
fn the_released_binary_refuses_a_format_2_folder_and_backup_and_leaves_them_untouched() {
    let Some(released) = released_binary() else { return };
    let mut server = newer::with_optional_parts();
    server.launch();
    let backup = backups::back_up(&server);
    server.stop();
    let before = files(&server.data());

    server.settings = Server::builder().program(&released);
    let copy = Server::builder().prepare();
    for refusal in [
        server.try_launch().unwrap_err(),
        released_on_folder(&released, &server, &["check"]),
        released_on_folder(&released, &server, &["repair"]),
        released_on_folder(&released, &copy, &["restore", backup.to_str().unwrap()]),
    ] {
        let message = refusal.expect(1).stderr;
        assert!(message.contains("format version 2, from a newer shorthop"), "{message}");
    }
    assert!(files(&server.data()) == before, "the folder was changed");
    assert!(files(&copy.data()).is_empty());
}
