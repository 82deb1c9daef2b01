//! A file that is imported through the API.

use super::*;

fn upload(server: &Server, key: &str, query: &str, file: impl Into<Vec<u8>>) -> Reply {
    server.request("POST", &format!("/api/v1/import?{query}")).key(key).body(file).send()
}

#[test]
fn an_upload_is_checked_first_and_imported_with_the_callers_own_rights() {
    let server = Server::with(&BASE_URL);
    let ann = server.create_key("ann", "writer");
    link(&server, "taken", json!({}));
    let file = "\u{feff}Code;Long URL;Owner\r\none;https://example.com/1;bob\r\ntaken;https://example.com/2;\r\n";
    let checked = upload(&server, &ann, "overwrite=true", file).expect(200).json();
    assert_eq!(
        [&checked["imported"], &checked["created"], &checked["bad"]],
        [&json!(false), &json!(1), &json!(1)]
    );
    assert!(
        checked["problems"][0].as_str().unwrap().starts_with("line 3: alias is taken"),
        "{checked}"
    );
    assert_eq!(upload(&server, &ann, "skip_bad=true&dry_run=true", file).json()["imported"], false);
    assert_eq!(leads(&server, "/one"), "");
    assert_eq!(upload(&server, &ann, "skip_bad=true&tag=--x", file).json()["imported"], true);
    assert_eq!(
        [&read(&server, "one")["owner"], &read(&server, "one")["tags"]],
        [&json!("ann"), &json!(["--x"])]
    );
    assert_eq!(upload(&server, &ann, "skip_bad=true&tag=--x", file).json()["unchanged"], 1);

    let site = "/blog/* https://example.com/posts/:splat 301\n";
    assert_eq!(
        upload(&server, &server.key, "format=netlify", site).expect(200).json()["created"],
        1
    );
    assert_eq!(leads(&server, "/blog/a"), "https://example.com/posts/a");
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_the_cause() {
    let server = Server::start();
    refused(upload(&server, &server.key, "", b"\x1f\x8b\x08\x00".to_vec()), 400, "gunzip");
    refused(upload(&server, &server.key, "", b"PK\x03\x04 cut short".to_vec()), 400, "the file");
    refused(upload(&server, &server.key, "timezone=Mars", TARGET), 400, "IANA");
    refused(upload(&server, &server.key, "output=/tmp/x", TARGET), 400, "not a parameter");
    upload(&server, &server.key, "", vec![b'\n'; 17 << 20]).expect(413);
}

#[test]
fn a_large_upload_fits_within_the_childs_limits() {
    let server = Server::start();
    let file: String = (0..20_000)
        .map(|n| format!("c{n},https://example.com/{n}/{}\n", "x".repeat(200)))
        .collect();
    assert_eq!(upload(&server, &server.key, "", file).expect(200).json()["created"], 20_000);
}
