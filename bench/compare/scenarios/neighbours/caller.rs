//! A caller with its own address and key, over plain sockets.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use crate::bench::HOST;

const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Caller {
    pub server: SocketAddr,
    /// A loopback address.
    pub from: Ipv4Addr,
    pub key: String,
}

impl Caller {
    pub fn connect(&self) -> io::Result<TcpStream> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&SocketAddr::from((self.from, 0)).into())?;
        socket.connect(&self.server.into())?;
        Ok(socket.into())
    }

    /// Returns the bytes of a request, such as `GET /path`. Only one for the API has the key.
    pub fn request(&self, line: &str, body: &str) -> Vec<u8> {
        let is_api = line.contains(" /api/") || line.contains(" /-/");
        let key =
            if is_api { format!("Authorization: Bearer {}\r\n", self.key) } else { String::new() };
        let head = format!("{line} HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n{key}");
        format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).into_bytes()
    }

    /// Returns the body of the reply. Fails unless the reply is whole, and a 2xx or a 3xx.
    pub fn call(&self, line: &str, body: &str) -> Result<Vec<u8>> {
        let (mut stream, mut reply) = (self.connect()?, Vec::new());
        stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
        stream.write_all(&self.request(line, body))?;
        stream.read_to_end(&mut reply).with_context(|| line.to_owned())?;
        let succeeded = matches!(reply.get("HTTP/1.1 ".len()), Some(b'2' | b'3'));
        ensure!(succeeded, "{line} got {}", reply[..reply.len().min(600)].escape_ascii());
        let head_end = memchr::memmem::find(&reply, b"\r\n\r\n").context("a reply has no end")?;
        Ok(reply.split_off(head_end + 4))
    }

    /// Makes a writer's key, as an admin, and returns its holder at the address `from`.
    pub fn new_writer(&self, owner: &str, rate: Option<u32>, from: Ipv4Addr) -> Result<Self> {
        let made =
            self.call("POST /api/v1/keys", &json!({"owner": owner, "rate": rate}).to_string())?;
        let made: Value = serde_json::from_slice(&made)?;
        let key = made["key"].as_str().context("no key was made")?.into();
        Ok(Self { server: self.server, from, key })
    }

    /// Creates all of the links, or fails.
    pub fn create(&self, links: impl Iterator<Item = Value>) -> Result<()> {
        for links in links.collect::<Vec<_>>().chunks(250) {
            let reply = self.call("POST /api/v1/batch", &json!({"links": links}).to_string())?;
            let reply: Value = serde_json::from_slice(&reply)?;
            let rows = reply["results"].as_array().context("a batch has no results")?;
            let refused = rows.iter().find(|row| row["status"] != 201);
            ensure!(refused.is_none(), "a link was refused: {refused:?}");
        }
        Ok(())
    }
}
