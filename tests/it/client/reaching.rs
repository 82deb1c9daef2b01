//! Finding the server and the key, and meeting servers that misbehave.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use crate::support::{Server, free_address, run, shorthop};

/// Answers one request with `reply`. Returns its URL, and in the end the head that it was sent.
fn answer_once(reply: String) -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serving = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        stream.write_all(reply.as_bytes()).unwrap();
        head.join("\n")
    });
    (url, serving)
}

#[test]
fn the_local_server_is_found_by_its_folder_or_its_settings() {
    let server = Server::start();
    fs::write(server.path("s.toml"), format!("data = {:?}", server.data())).unwrap();
    std::os::unix::fs::symlink(server.data(), server.path("shorthop-data")).unwrap();
    for flags in
        [&["--data", "data"][..], &["--config", "s.toml"], &["--server", &server.url()], &[]]
    {
        let mut command = shorthop();
        command.current_dir(server.folder()).args(["keys", "list"]).args(flags);
        assert!(run(&mut command).expect(0).stdout.contains("admin"), "{flags:?}");
    }
}

#[test]
fn the_local_admin_key_is_not_sent_to_another_server() {
    let server = Server::start();
    std::os::unix::fs::symlink(server.data(), server.path("shorthop-data")).unwrap();
    let (url, serving) = answer_once("HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n".into());
    run(shorthop().current_dir(server.folder()).args(["list", "--server", &url])).expect(1);
    assert!(!serving.join().unwrap().contains(&server.key));
}

#[test]
fn https_is_trusted_only_with_a_known_authority() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let address = free_address().to_string();
    let flags = ["--tls-listen", &address, "--tls-cert", "cert.pem", "--tls-key", "key.pem"];
    let mut server = Server::builder().args(&flags).prepare();
    fs::write(server.path("cert.pem"), made.cert.pem()).unwrap();
    fs::write(server.path("key.pem"), made.signing_key.serialize_pem()).unwrap();
    server.launch();
    let mut list = server.command(&["keys", "--server", &format!("https://{address}")]);
    assert!(run(&mut list).expect(1).stderr.contains("SSL_CERT_FILE"));
    assert!(run(list.env("SSL_CERT_FILE", "cert.pem")).expect(0).stdout.contains("admin"));
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let location = format!("Location: http://{}/", elsewhere.local_addr().unwrap());
    let (url, _) =
        answer_once(format!("HTTP/1.1 302 Found\r\n{location}\r\nContent-Length: 0\r\n\r\n"));
    let refused = run(shorthop().args(["list", "--server", &url, "--key", "k"])).expect(1);
    assert!(refused.stderr.contains("answered 302"), "{refused:?}");
    assert!(elsewhere.accept().is_err());
}

#[test]
fn an_absent_server_is_explained() {
    let address = free_address().to_string();
    let refused = run(shorthop().args(["list", "--server", &address, "--key", "k"])).expect(1);
    assert!(refused.stderr.contains(&address) && refused.stderr.contains("shorthop serve"));
    run(shorthop().args(["list", "--server", "ftp://127.0.0.1", "--key", "k"])).expect(2);
}

#[test]
fn a_bad_backup_never_replaces_a_good_one() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("nightly");
    fs::write(&file, "yesterday's").unwrap();
    for (rest, cause) in [
        ("Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "broke off"),
        ("Content-Length: 4\r\n\r\njunk", "no sound backup"),
    ] {
        let (url, _) = answer_once(format!("HTTP/1.1 200 OK\r\n{rest}"));
        let failed =
            run(shorthop().arg("backup").arg(&file).args(["--server", &url, "--key", "k"]));
        assert!(failed.stderr.contains(cause) && failed.code == Some(1), "{failed:?}");
        assert_eq!(fs::read_to_string(&file).unwrap(), "yesterday's");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
