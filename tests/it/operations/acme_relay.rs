//! A relay in front of pebble. It records requests, refuses those that a test chooses, and adds the
//! renewal information (RFC 9773) that older versions of pebble lack.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

pub const NEW_NONCE: &str = "/nonce-plz";
pub const NEW_ACCOUNT: &str = "/sign-me-up";
pub const ACCOUNT: &str = "/my-account/";
pub const NEW_ORDER: &str = "/order-plz";
pub const DOWNLOAD: &str = "/certZ/";
pub const RENEWAL_INFO: &str = "/renewal-info/";

#[derive(Clone)]
pub struct Seen {
    pub at: Instant,
    pub path: String,
    /// The URL of the account that signed it.
    pub account: Value,
    pub payload: Value,
}

impl Seen {
    pub fn orders(&self, host: &str) -> bool {
        self.path == NEW_ORDER && self.payload["identifiers"][0]["value"] == host
    }
}

pub type Answer = http::Response<Vec<u8>>;
type Rule = Box<dyn FnMut(&Seen) -> Option<Answer> + Send>;

/// Returns an ACME error of this kind.
pub fn problem(status: u16, kind: &str, detail: &str, retry_after: Option<u64>) -> Answer {
    let body = json!({"type": format!("urn:ietf:params:acme:error:{kind}"), "detail": detail});
    let mut answer = http::Response::builder().status(status);
    if let Some(secs) = retry_after {
        answer = answer.header("Retry-After", secs);
    }
    answer.body(body.to_string().into()).unwrap()
}

pub struct Relay {
    pub address: SocketAddr,
    /// If set, the window that is suggested for every certificate.
    pub renewal_window: Mutex<Option<[&'static str; 2]>>,
    pebble: SocketAddr,
    agent: ureq::Agent,
    seen: Mutex<Vec<Seen>>,
    rule: Mutex<Rule>,
}

impl Relay {
    /// `pem` has the key and the certificate that pebble uses too, and `root` has their issuer.
    pub fn start(pebble: SocketAddr, pem: &Path, root: &str) -> Arc<Self> {
        let tls = ServerConfig::builder_with_provider(shorthop::sys::crypto::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(pem).unwrap()],
                PrivateKeyDer::from_pem_file(pem).unwrap(),
            );
        let (tls, listener) = (Arc::new(tls.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let roots = [CertificateDer::from_pem_slice(root.as_bytes()).unwrap()];
        let relay = Arc::new(Self {
            address: listener.local_addr().unwrap(),
            renewal_window: Mutex::default(),
            pebble,
            agent: shorthop::sys::http_client::config(&roots).proxy(None).build().into(),
            seen: Mutex::default(),
            rule: Mutex::new(Box::new(|_| None)),
        });
        let serving = relay.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (relay, tls) = (serving.clone(), ServerConnection::new(tls.clone()).unwrap());
                socket.set_nodelay(true).unwrap();
                std::thread::spawn(move || relay.serve(StreamOwned::new(tls, socket)));
            }
        });
        relay
    }

    /// Lets `rule` answer requests in pebble's place.
    pub fn intercept(&self, rule: impl FnMut(&Seen) -> Option<Answer> + Send + 'static) {
        *self.rule.lock() = Box::new(rule);
    }

    /// Returns the requests so far whose path starts with `prefix`.
    pub fn requests(&self, prefix: &str) -> Vec<Seen> {
        self.seen.lock().iter().filter(|seen| seen.path.starts_with(prefix)).cloned().collect()
    }

    pub fn orders(&self, host: &str) -> Vec<Seen> {
        self.seen.lock().iter().filter(|seen| seen.orders(host)).cloned().collect()
    }

    fn serve(&self, stream: StreamOwned<ServerConnection, TcpStream>) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let lines = (&mut stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(start) = head.first() else { return Ok(()) };
            let words: Vec<_> = start.split(' ').collect();
            let length = head.iter().find_map(|line| {
                line.to_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok()
            });
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body)?;

            let (parts, body) = self.answer(words[0], words[1], body)?.into_parts();
            let mut reply = format!("HTTP/1.1 {}\r\n", parts.status);
            for name in ["replay-nonce", "location", "retry-after"] {
                if let Some(value) = parts.headers.get(name) {
                    reply += &format!("{name}: {}\r\n", value.to_str().unwrap());
                }
            }
            reply += &format!("content-length: {}\r\n\r\n", body.len());
            let body = if words[0] == "HEAD" { &[] } else { &body[..] };
            stream.get_mut().write_all(&[reply.as_bytes(), body].concat())?;
        }
    }

    fn answer(&self, method: &str, path: &str, body: Vec<u8>) -> io::Result<Answer> {
        let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap_or_default();
        let signed = parse(&body);
        let part = |name: &str| {
            parse(&BASE64_URL_SAFE_NO_PAD.decode(signed[name].as_str().unwrap_or("")).unwrap())
        };
        let (account, payload) = (part("protected")["kid"].clone(), part("payload"));
        let seen = Seen { at: Instant::now(), path: path.into(), account, payload };
        self.seen.lock().push(seen.clone());
        if let Some(answer) = (self.rule.lock())(&seen) {
            return Ok(answer);
        }
        let window = *self.renewal_window.lock();
        if let Some([start, end]) = window.filter(|_| path.starts_with(RENEWAL_INFO)) {
            let info = json!({"suggestedWindow": {"start": start, "end": end}});
            return Ok(Answer::new(info.to_string().into()));
        }
        // Pebble makes its URLs from `Host`, so they all lead back here.
        let request = http::Request::builder()
            .method(method)
            .uri(format!("https://{}{path}", self.pebble))
            .header("Host", self.address.to_string())
            .header("Content-Type", "application/jose+json");
        let answer = match method {
            "POST" => self.agent.run(request.body(body).unwrap()),
            _ => self.agent.run(request.body(()).unwrap()),
        };
        let (parts, mut body) = answer.map_err(io::Error::other)?.into_parts();
        let mut body = body.read_to_vec().map_err(io::Error::other)?;
        let added = match path {
            "/dir" => {
                let url = format!("https://{}{}", self.address, RENEWAL_INFO.trim_end_matches('/'));
                Some(("renewalInfo", json!(window.map(|_| url))))
            }
            NEW_ORDER => seen.payload.get("replaces").map(|id| ("replaces", id.clone())),
            _ => None,
        };
        if let Some((name, value)) = added {
            let mut json = parse(&body);
            json[name] = value;
            body = json.to_string().into();
        }
        Ok(Answer::from_parts(parts, body))
    }
}
