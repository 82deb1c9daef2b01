//! Calls the API through the server that has started this process, over a socket on standard input.

use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use parking_lot::Mutex;

use crate::wire::piped::{PipedReply, PipedRequest, write_line};

pub(super) struct Parent(Mutex<BufReader<UnixStream>>);

impl Parent {
    pub fn on_stdin() -> io::Result<Self> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(Self(Mutex::new(BufReader::new(socket))))
    }

    pub fn run(
        &self,
        request: http::Request<&[u8]>,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = request.headers().iter();
        let request = PipedRequest {
            method: request.method().to_string(),
            target: request.uri().to_string(),
            headers: headers
                .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
                .collect(),
            body: text(request.body()),
        };
        let (mut socket, mut line) = (self.0.lock(), String::new());
        write_line(socket.get_ref(), &request)?;
        socket.read_line(&mut line)?;
        let PipedReply { status, headers, body } = serde_json::from_str(&line)?;
        let head = http::Response::builder().status(status);
        let head = headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        Ok(head.body(ureq::Body::builder().data(body))?)
    }
}
