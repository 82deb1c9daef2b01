//! The same configuration goes to the real server and to Shorthop, and both get the same requests.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};

use fastrand::Rng;
use percent_encoding::percent_decode_str;

use super::import;
use crate::support::{Port, Request, Server, find_program, skip, wait_until};

const HOSTS: [&str; 5] =
    ["s.example", "s.example", "www.s.example", "a.m.s.example", "apex.example"];
const SEGMENTS: [&str; 15] = [
    "a",
    "b",
    "12",
    "docs",
    "old",
    "news",
    "old",
    "docs",
    "NEWS",
    "old.html",
    "a.HTML",
    "x%20y",
    "caf%C3%A9",
    "%61",
    "docsa",
];
const QUERIES: [&str; 5] = ["", "", "", "?a=1", "?from=x&b=%2F"];
const REQUESTS: usize = 4000;

/// A server that runs in the foreground as one process.
struct RealServer {
    process: Child,
    port: Port,
    _folder: tempfile::TempDir,
}

impl RealServer {
    /// `configuration` has `LISTEN` for its address and `FOLDER` for its own folder.
    fn start(program: &str, arguments: &[&str], configuration: &str) -> Option<Self> {
        let Some(path) = find_program(program) else {
            skip(&format!("{program} is not installed"));
            return None;
        };
        let (port, folder) = (Port::claim(), tempfile::tempdir().unwrap());
        // Apache gives up root's rights, and would answer 403 if it could not look for a file.
        std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        let fill = |text: &str| {
            text.replace("LISTEN", &port.address.to_string())
                .replace("FOLDER", folder.path().to_str().unwrap())
        };
        std::fs::write(folder.path().join("conf"), fill(configuration)).unwrap();
        let process = Command::new(path)
            .args(arguments.iter().map(|it| fill(it)))
            .stdin(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { process, port, _folder: folder };
        wait_until(program, || TcpStream::connect(server.port.address).is_ok());
        Some(server)
    }
}

impl Drop for RealServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The two may escape a `Location` differently.
fn answer(address: SocketAddr, host: &str, target: &str) -> (u16, String) {
    let reply = Request::new(address, "GET", target)
        .header("Host", host)
        .header("Connection", "close")
        .send();
    (
        reply.status,
        percent_decode_str(reply.location().unwrap_or_default()).decode_utf8_lossy().into(),
    )
}

/// `statuses` are those that the requests must meet, so that the comparison is not an empty one.
fn assert_same_answers(real: &RealServer, configuration: &str, statuses: &[u16]) {
    let server = Server::start();
    import(&server, configuration, &[]).expect(0);
    let (mut random, mut met, mut differences) =
        (Rng::with_seed(17), BTreeSet::new(), BTreeSet::new());
    for _ in 0..REQUESTS {
        let segments =
            Vec::from_iter((0..random.usize(..4)).map(|_| random.choice(SEGMENTS).unwrap()));
        let slash = if !segments.is_empty() && random.u8(..4) == 0 { "/" } else { "" };
        let target = format!("/{}{slash}{}", segments.join("/"), random.choice(QUERIES).unwrap());
        let host = random.choice(HOSTS).unwrap();
        let [theirs, ours] =
            [real.port.address, server.address].map(|it| answer(it, host, &target));
        met.insert(theirs.0);
        differences.extend((theirs != ours).then(|| format!("{target}: {theirs:?}, but {ours:?}")));
    }
    assert!(differences.is_empty(), "{:#?}", Vec::from_iter(differences.iter().take(30)));
    assert_eq!(Vec::from_iter(met), statuses);
}

#[test]
fn an_imported_nginx_configuration_answers_as_nginx_does() {
    let site = include_str!("samples/site.nginx");
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path FOLDER;"))
        .concat();
    let whole = format!(
        "daemon off; master_process off; pid FOLDER/pid; events {{}}\n\
         http {{\nroot FOLDER/empty; access_log off; {folders}\n{site}}}\n"
    );
    let Some(nginx) = RealServer::start("nginx", &["-e", "/dev/null", "-c", "FOLDER/conf"], &whole)
    else {
        return;
    };
    assert_same_answers(&nginx, &whole, &[301, 302, 303, 307, 308, 404, 410]);
}

#[test]
fn an_imported_apache_configuration_answers_as_apache_does() {
    let site = include_str!("samples/site.apache");
    let modules = ["mpm_event", "authz_core", "alias"]
        .map(|it| format!("LoadModule {it}_module /usr/lib/apache2/modules/mod_{it}.so\n"));
    let whole = format!(
        "ServerRoot FOLDER\nDocumentRoot FOLDER\nPidFile pid\nErrorLog /dev/null\nListen LISTEN\n\
         ServerName main.example\nUser nobody\nGroup nogroup\n{}{site}",
        modules.concat()
    );
    let Some(apache) = RealServer::start("apache2", &["-X", "-f", "FOLDER/conf"], &whole) else {
        return;
    };
    assert_same_answers(&apache, &whole, &[301, 302, 303, 307, 308, 404, 410]);
}
