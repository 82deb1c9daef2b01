//! The database's TLS and passwords, with certificates made as PostgreSQL's manual makes them.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::node_of;
use super::postgres::{Postgres, psql};
use crate::support::{TIMEOUT, find_program, run, skip, wait_for};

/// Its files are in the database's folder. A connection string names that folder `DIR`.
struct Database(Postgres);

impl Database {
    #[track_caller]
    fn start() -> Option<Self> {
        if find_program("openssl").is_none() {
            skip("openssl is not installed");
            return None;
        }
        let database = Self(Postgres::start()?);
        database.write("authority.ext", "basicConstraints=critical,CA:true");
        database.certify("root", "root", None);
        database.certify("stranger", "root", None);
        Some(database)
    }

    fn path(&self, name: &str) -> String {
        self.0.folder.path().join(name).display().to_string()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o600)).unwrap();
    }

    fn openssl(&self, args: &str) {
        run(Command::new("openssl").args(args.split(' ')).current_dir(self.0.folder.path()))
            .expect(0);
    }

    /// Makes `NAME.crt` and `NAME.key`. `issuer` may be followed by more of openssl's flags.
    fn certify(&self, name: &str, common_name: &str, issuer: Option<&str>) {
        let key = if name == "server" { "rsa:2048" } else { "ec -pkeyopt ec_paramgen_curve:P-256" };
        let request =
            format!("req -new -nodes -newkey {key} -keyout {name}.key -subj /CN={common_name}");
        let Some(issuer) = issuer else {
            return self.openssl(&format!("{request} -x509 -out {name}.crt"));
        };
        let (issuer, flags) = issuer.split_at(issuer.find(' ').unwrap_or(issuer.len()));
        self.openssl(&format!("{request} -out {name}.csr"));
        self.openssl(&format!(
            "x509 -req -in {name}.csr -CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial \
             -out {name}.crt{flags}"
        ));
    }

    /// Restarts with TLS, with a chain of certificates, and with rules for the role `app`.
    fn serve(&mut self, chain: &[&str], settings: &str, rules: &str) {
        let Postgres { address, programs, .. } = &self.0;
        psql(programs, *address, "create role app superuser login password 'a:b'");
        let read = |name: String| fs::read_to_string(self.path(&name)).unwrap();
        let certificates: String = chain.iter().map(|name| read(format!("{name}.crt"))).collect();
        let owner = fs::metadata(self.path("data")).unwrap().uid();
        for (name, text) in [
            ("data/server.crt", certificates),
            ("data/server.key", read(format!("{}.key", chain[0]))),
            ("data/root.crt", read("root.crt".into())),
            ("data/postgresql.auto.conf", format!("ssl=on\nssl_ca_file='root.crt'\n{settings}")),
            ("data/pg_hba.conf", format!("host all postgres 127.0.0.1/32 trust\n{rules}")),
        ] {
            self.write(name, &text);
            chown(self.path(name), Some(owner), None).unwrap();
        }
        self.0.crash();
        self.0.resume();
    }

    /// Starts a node, and returns its log if it does not join.
    fn join(&self, settings: &str, variables: &[(&str, &str)]) -> Result<(), String> {
        let expand = |text: &str| text.replace("DIR/", &self.path(""));
        let mut node =
            node_of(&expand(&self.connection_string(settings))).env("HOME", &self.path(""));
        for (name, value) in variables {
            node = node.env(name, &expand(value));
        }
        let mut node = node.prepare();
        node.spawn();
        wait_for("the node to join or not", || {
            if node.exit_status().is_some() || has_refusal(&node.logs()) {
                return Some(Err(node.logs()));
            }
            node.data().join("admin.key").exists().then_some(Ok(()))
        })
    }

    fn connection_string(&self, settings: &str) -> String {
        let port = format!("port={}", self.0.address.port());
        let port = if settings.contains("port=") { "" } else { &port };
        format!("hostaddr=127.0.0.1 {port} dbname=postgres user=app {settings}")
    }

    /// Asserts that both a node and psql connect, or that neither does and the node names `cause`.
    #[track_caller]
    fn assert_like_psql(&self, settings: &str, cause: Option<&str>) {
        let text = self.connection_string(settings).replace("DIR/", &self.path(""));
        let mut psql = Command::new(self.0.programs.join("psql"));
        let psql = run(psql.args(["-Xwc", "select", &text]).env("HOME", self.path("")));
        assert_eq!(psql.code == Some(0), cause.is_none(), "{settings}: {psql:?}");
        match cause {
            Some(cause) => self.assert_refused(settings, &[], cause),
            None => self.join(settings, &[]).expect(settings),
        }
    }

    #[track_caller]
    fn assert_refused(&self, settings: &str, variables: &[(&str, &str)], cause: &str) {
        let log = self.join(settings, variables).expect_err(settings);
        assert!(log.contains(cause), "{settings}: {log}");
    }
}

/// Whether a node has logged why it cannot join. On a busy machine, it may first log that an
/// attempt has had no answer.
fn has_refusal(log: &str) -> bool {
    log.lines().any(|line| line.contains("waiting to join") && !line.contains("no answer"))
}

const ONLY_TLS: &str = "hostssl all app 127.0.0.1/32 trust";

#[test]
fn a_request_to_verify_never_becomes_plaintext() {
    let Some(mut db) = Database::start() else { return };
    let no_tls = "server does not support TLS";
    db.assert_refused("user=postgres sslrootcert=system", &[], no_tls);
    db.assert_refused("user=postgres", &[("PGSSLMODE", "verify-full")], no_tls);
    db.assert_refused("user=postgres", &[("PGSSLROOTCERT", "system")], no_tls);
    db.assert_refused("user=postgres sslrootcert=DIR/root.crt", &[("PGREQUIRESSL", "1")], no_tls);
    db.assert_like_psql("user=postgres sslmode=allow", None);

    // This server would take plaintext too.
    db.certify("server", "db.test", Some("root"));
    db.serve(&["server"], "", "host all app 127.0.0.1/32 trust");
    db.assert_refused("host=db.test", &[("PGSSLROOTCERT", "DIR/stranger.crt")], "UnknownIssuer");
    db.assert_refused("host=db.test sslmode=verify-ca", &[], "UnknownIssuer");
    let system = [("SSL_CERT_FILE", "DIR/root.crt")];
    db.assert_refused("host=other.test sslmode=verify-ca", &system, "NotValidForName");
    db.join("host=db.test sslrootcert=system", &system).unwrap();
}

#[test]
fn the_certificates_of_the_postgresql_manual_are_judged_as_psql_judges_them() {
    let Some(mut db) = Database::start() else { return };
    db.certify("intermediate", "intermediate", Some("root -extfile authority.ext"));
    db.certify("server", "db.test", Some("intermediate"));
    db.serve(&["server", "intermediate"], "", ONLY_TLS);
    for (settings, cause) in [
        ("target_session_attrs=primary", None),
        ("sslmode=allow", None),
        ("sslmode=disable", Some("pg_hba.conf")),
        ("host=db.test sslmode=verify-full sslrootcert=DIR/root.crt", None),
        ("host=other.test sslmode=verify-ca sslrootcert=DIR/root.crt", None),
        ("host=other.test sslmode=verify-full sslrootcert=DIR/root.crt", Some("NotValidForName")),
        ("sslmode=require sslrootcert=DIR/stranger.crt", Some("UnknownIssuer")),
    ] {
        db.assert_like_psql(settings, cause);
    }

    let verify = "host=db.test sslmode=verify-full sslrootcert=DIR/root.crt";
    db.serve(&["server", "intermediate"], "ssl_max_protocol_version='TLSv1.2'", ONLY_TLS);
    db.assert_like_psql(verify, None);

    // A server's certificate is no authority.
    db.certify("forged", "forged.test", Some("server"));
    db.serve(&["forged", "server", "intermediate"], "", ONLY_TLS);
    db.assert_like_psql("sslmode=verify-ca sslrootcert=DIR/root.crt", Some("UnknownIssuer"));

    db.certify("own", "db.test", None);
    db.serve(&["own"], "", "hostnossl all app 127.0.0.1/32 trust");
    db.assert_like_psql("sslmode=prefer", None);
    db.serve(&["own"], "", ONLY_TLS);
    db.assert_like_psql("host=db.test sslmode=verify-full sslrootcert=DIR/own.crt", None);
    db.assert_like_psql(verify, Some("UnknownIssuer"));
}

#[test]
fn a_node_signs_in_with_a_certificate_and_a_password_file() {
    let Some(mut db) = Database::start() else { return };
    db.certify("server", "db.test", Some("root"));
    db.certify("client", "app", Some("root"));
    db.serve(&["server"], "", "hostssl all app 127.0.0.1/32 scram-sha-256 clientcert=verify-full");
    db.write("passwords", "other.test:*:*:*:wrong\ndb.test:*:postgres:app:a\\:b\n");
    let identity = "host=db.test sslcert=DIR/client.crt sslkey=DIR/client.key";
    db.assert_like_psql(
        &format!("{identity} passfile=DIR/passwords channel_binding=require"),
        None,
    );
    db.assert_like_psql(&format!("{identity} password=wrong"), Some("password authentication"));
    db.assert_like_psql("password=a:b", Some("client certificate"));
    db.assert_like_psql("sslcert=DIR/client.crt sslkey=DIR/root.key", Some("not the key of"));
    let variables = [
        ("PGSSLCERT", "DIR/client.crt"),
        ("PGSSLKEY", "DIR/client.key"),
        ("PGPASSFILE", "DIR/passwords"),
    ];
    db.join("host=db.test", &variables).unwrap();
    for (name, cause) in [("passwords", "with mode 0600"), ("client.key", "its mode must be")] {
        fs::set_permissions(db.path(name), fs::Permissions::from_mode(0o644)).unwrap();
        db.assert_refused("host=db.test", &variables, cause);
    }
}

/// Starts a node with `sslnegotiation=direct` against a listener that shows `direct.crt` and signs
/// with `key`. Returns the protocol that was agreed, and the first message inside TLS, or else the
/// node's log.
fn direct_handshake(
    db: &Database,
    key: &str,
    version: &'static rustls::SupportedProtocolVersion,
) -> Result<(Vec<u8>, [u8; 8]), String> {
    let provider = shorthop::sys::crypto::provider();
    let key = PrivateKeyDer::from_pem_file(db.path(key)).unwrap();
    let key = provider.key_provider.load_private_key(key).unwrap();
    let chain = vec![CertificateDer::from_pem_file(db.path("direct.crt")).unwrap()];
    let identity = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    let builder = rustls::ServerConfig::builder_with_provider(provider);
    let builder = builder.with_protocol_versions(&[version]).unwrap();
    let mut config = builder.with_no_client_auth().with_cert_resolver(identity);
    config.alpn_protocols = vec![b"postgresql".to_vec()];

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (port, roots) = (listener.local_addr().unwrap().port(), db.path("root.crt"));
    let settings = format!(
        "port={port} host=db.test sslmode=verify-full sslrootcert={roots} sslnegotiation=direct"
    );
    let mut node = node_of(&db.connection_string(&settings)).prepare();
    node.spawn();
    let config = Arc::new(config);
    // A node has several connections and logs the fate of one, so each of them is answered.
    wait_for("the node to start a session or refuse", || {
        if has_refusal(&node.logs()) {
            return Some(Err(node.logs()));
        }
        let (socket, _) = listener.accept().ok()?;
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        let session = rustls::ServerConnection::new(config.clone()).unwrap();
        let (mut stream, mut startup) = (rustls::StreamOwned::new(session, socket), [0; 8]);
        stream.read_exact(&mut startup).ok()?;
        Some(Ok((stream.conn.alpn_protocol().unwrap_or_default().to_vec(), startup)))
    })
}

#[test]
fn direct_negotiation_starts_with_tls_and_needs_the_certificates_key() {
    let Some(db) = Database::start() else { return };
    db.certify("direct", "db.test", Some("root"));
    for version in rustls::ALL_VERSIONS {
        let (protocol, startup) = direct_handshake(&db, "direct.key", version).unwrap();
        assert_eq!((&*protocol, &startup[4..6]), (&b"postgresql"[..], &[0, 3][..]));
        let refusal = direct_handshake(&db, "stranger.key", version).unwrap_err();
        assert!(refusal.contains("BadSignature"), "{refusal}");
    }
}
