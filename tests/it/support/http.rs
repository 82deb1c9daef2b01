//! A small HTTP/1.1 client that sends exactly what it is told and never follows a redirect.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use super::TIMEOUT;
use super::versions::send_by_detour;

/// A request being put together. `Host` and `Content-Length` are added unless given.
#[derive(Clone, Debug)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    address: SocketAddr,
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
}

impl Request {
    pub fn new(address: SocketAddr, method: &str, target: &str) -> Request {
        let (method, target) = (method.to_owned(), target.to_owned());
        Request { address, method, target, headers: Vec::new(), body: None }
    }

    /// Sets a header, replacing any of that name.
    pub fn header(mut self, name: &str, value: &str) -> Request {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn key(self, key: &str) -> Request {
        self.header("Authorization", &format!("Bearer {key}"))
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Request {
        self.body = Some(body.into());
        self
    }

    pub fn json(self, body: &Value) -> Request {
        self.header("Content-Type", "application/json").body(body.to_string())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let given = |name| self.headers.iter().any(|(other, _)| other.eq_ignore_ascii_case(name));
        let mut head = format!("{} {} HTTP/1.1\r\n", self.method, self.target);
        if !given("host") {
            head += &format!("Host: {}\r\n", self.address);
        }
        if let Some(body) = self.body.as_ref().filter(|_| !given("content-length")) {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        [head.as_bytes(), b"\r\n", self.body.as_deref().unwrap_or_default()].concat()
    }

    /// Sends it on a connection of its own.
    #[track_caller]
    pub fn send(&self) -> Reply {
        match self.try_send() {
            Ok(reply) => reply,
            Err(error) => panic!("{} {} to {}: {error}", self.method, self.target, self.address),
        }
    }

    /// As `send`, for a server that may be down.
    pub fn try_send(&self) -> io::Result<Reply> {
        send_by_detour(self, self.address)
            .unwrap_or_else(|| Connection::open(self.address)?.send(self))
    }

    /// The request as HTTP/2 and HTTP/3 carry it. Fails if they cannot.
    pub fn to_multiplexed(&self) -> anyhow::Result<http::Request<bytes::Bytes>> {
        let named =
            |wanted| self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let host = named("host").map_or(self.address.to_string(), |(_, host)| host.clone());
        let uri = http::Uri::builder().scheme("https").authority(host).path_and_query(&self.target);
        let mut request = http::Request::builder().method(self.method.as_str()).uri(uri.build()?);
        anyhow::ensure!(named("transfer-encoding").is_none(), "only HTTP/1.1 has chunks");
        for (name, value) in &self.headers {
            let values = match name.to_lowercase().as_str() {
                "host" | "connection" => Vec::new(),
                // As browsers send them.
                "cookie" => value.split("; ").collect(),
                _ => vec![value.as_str()],
            };
            for value in values {
                request = request.header(name, value.trim_ascii().as_bytes());
            }
        }
        if let Some(body) = self.body.as_ref().filter(|_| named("content-length").is_none()) {
            request = request.header("content-length", body.len());
        }
        Ok(request.body(self.body.clone().unwrap_or_default().into())?)
    }
}

/// One connection, for keep-alive, pipelining and raw bytes.
pub struct Connection<S = TcpStream> {
    reader: BufReader<S>,
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Connection> {
        let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Connection::over(stream))
    }
}

impl<S: Read + Write> Connection<S> {
    /// Speaks over any stream, such as a TLS one.
    pub fn over(stream: S) -> Connection<S> {
        Connection { reader: BufReader::new(stream) }
    }

    pub fn stream(&mut self) -> &mut S {
        self.reader.get_mut()
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.stream().write_all(bytes.as_ref())?;
        self.stream().flush()
    }

    pub fn send(&mut self, request: &Request) -> io::Result<Reply> {
        // A server may refuse and close before it has read everything; its reply still counts.
        let written = self.write(request.to_bytes());
        let reply = if request.method == "HEAD" { self.read_head() } else { self.read_reply() };
        reply.map_err(|error| written.err().unwrap_or(error))
    }

    /// Reads a reply's status and headers only, as after `HEAD`.
    pub fn read_head(&mut self) -> io::Result<Reply> {
        let line = self.read_line()?;
        let status = line.strip_prefix("HTTP/1.").and_then(|rest| rest.get(2..5)?.parse().ok());
        let status = status.ok_or_else(|| malformed(&line))?;
        let mut headers = Vec::new();
        loop {
            let line = self.read_line()?;
            if line.is_empty() {
                return Ok(Reply { status, headers, body: Vec::new() });
            }
            let (name, value) = line.split_once(':').ok_or_else(|| malformed(&line))?;
            headers.push((name.to_owned(), value.trim().to_owned()));
        }
    }

    /// Reads one whole reply. A `100 Continue` is a reply of its own.
    pub fn read_reply(&mut self) -> io::Result<Reply> {
        let mut reply = self.read_head()?;
        if matches!(reply.status, 100..200 | 204 | 304) {
            return Ok(reply);
        }
        if reply.header("transfer-encoding").is_some() {
            reply.body = self.read_chunks()?;
        } else if let Some(length) = reply.header("content-length") {
            reply.body = vec![0; length.parse().map_err(|_| malformed(length))?];
            self.reader.read_exact(&mut reply.body)?;
        } else {
            self.reader.read_to_end(&mut reply.body)?;
        }
        Ok(reply)
    }

    /// Waits for the server's next move: true if it closes, false if it sends more or stays silent.
    pub fn is_closed(&mut self) -> bool {
        match self.reader.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(error) => error.kind() == io::ErrorKind::ConnectionReset,
        }
    }

    fn read_chunks(&mut self) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        loop {
            let line = self.read_line()?;
            let size = usize::from_str_radix(&line, 16).map_err(|_| malformed(&line))?;
            let start = body.len();
            body.resize(start + size, 0);
            self.reader.read_exact(&mut body[start..])?;
            if !self.read_line()?.is_empty() {
                return Err(malformed("bytes after a chunk"));
            }
            if size == 0 {
                return Ok(body);
            }
        }
    }

    fn read_line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        self.reader.read_until(b'\n', &mut line)?;
        let line = line.strip_suffix(b"\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(String::from_utf8_lossy(line).into_owned())
    }
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("malformed reply: {what:?}"))
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn location(&self) -> Option<&str> {
        self.header("location")
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{error} in {self:?}"),
        }
    }

    /// The `detail` of a problem.
    #[track_caller]
    pub fn detail(&self) -> String {
        self.json()["detail"].as_str().expect("a problem has a detail").to_owned()
    }

    /// Asserts the status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Reply {
        assert_eq!(self.status, status, "{self:?}");
        self
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {:?} {:.2000}", self.status, self.headers, self.text())
    }
}
