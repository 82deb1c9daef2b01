//! Reads HTTP/1.1 replies.

use httparse::Status;

/// A server that sends more than this in one reply is not answering our requests.
pub const REPLY_MAX_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq)]
pub struct Reply<'a> {
    pub status: u16,
    pub location: Option<&'a [u8]>,
    /// The server will close the connection after it.
    pub last: bool,
    /// The whole reply, body included.
    pub bytes: &'a [u8],
}

#[derive(Debug, PartialEq)]
pub struct Malformed;

/// The reply at the start of `input`, once all of it is there.
pub fn parse(input: &[u8]) -> Result<Option<Reply<'_>>, Malformed> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut head = httparse::Response::new(&mut headers);
    let Status::Complete(head_bytes) = head.parse(input).map_err(|_| Malformed)? else {
        return Ok(None);
    };
    let header = |name: &str| {
        head.headers.iter().find(|found| found.name.eq_ignore_ascii_case(name)).map(|h| h.value)
    };
    let body_bytes = match (header("transfer-encoding"), header("content-length")) {
        (Some(_), _) => chunked_length(&input[head_bytes..])?,
        (None, Some(length)) => {
            let length = str::from_utf8(length).ok().and_then(|text| text.parse::<u32>().ok());
            Some(length.ok_or(Malformed)? as usize)
        }
        (None, None) => Some(0),
    };
    let bytes = body_bytes.and_then(|body_bytes| input.get(..head_bytes + body_bytes));
    Ok(bytes.map(|bytes| Reply {
        status: head.code.unwrap_or_default(),
        location: header("location"),
        last: header("connection")
            .map_or(head.version == Some(0), |value| value.eq_ignore_ascii_case(b"close")),
        bytes,
    }))
}

fn chunked_length(body: &[u8]) -> Result<Option<usize>, Malformed> {
    let mut at = 0;
    while let Some(rest) = body.get(at..) {
        match httparse::parse_chunk_size(rest).map_err(|_| Malformed)? {
            Status::Partial => break,
            Status::Complete((line, 0)) => {
                // Searching from the size line's own CRLF finds the end with or without trailers.
                let end = memchr::memmem::find(&rest[line - 2..], b"\r\n\r\n");
                return Ok(end.map(|end| at + line + end + 2));
            }
            Status::Complete((_, size)) if size > REPLY_MAX_BYTES as u64 => return Err(Malformed),
            Status::Complete((line, size)) => at += line + size as usize + 2,
        }
    }
    Ok(None)
}

/// The bytes around the Location of the last good redirect. The next one nearly always has the same,
/// and comparing all of it costs a fraction of parsing it.
#[derive(Default)]
pub struct Shape {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Shape {
    pub fn learn(&mut self, reply: &Reply) {
        let Some(location) = reply.location.filter(|_| !reply.last) else { return };
        let start = location.as_ptr().addr() - reply.bytes.as_ptr().addr();
        reply.bytes[..start].clone_into(&mut self.before);
        reply.bytes[start + location.len()..].clone_into(&mut self.after);
    }

    /// What follows the reply at the start of `input`, if that has this shape around `location`.
    pub fn skip<'a>(&self, input: &'a [u8], location: &[u8]) -> Option<&'a [u8]> {
        if self.before.is_empty() {
            return None;
        }
        input.strip_prefix(&self.before[..])?.strip_prefix(location)?.strip_prefix(&self.after[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_complete_only_with_its_last_byte() {
        for framing in [
            "Content-Length: 2\r\n\r\nhi",
            "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
            "Transfer-Encoding: chunked\r\n\r\n0\r\nTrailer: x\r\n\r\n",
        ] {
            let reply = format!("HTTP/1.1 302 Found\r\nLocation: /a\r\n{framing}");
            for cut in 0..reply.len() {
                assert_eq!(parse(&reply.as_bytes()[..cut]), Ok(None), "{framing} cut at {cut}");
            }
            let twice = reply.repeat(2);
            assert_eq!(parse(twice.as_bytes()).unwrap().unwrap().bytes, reply.as_bytes());
        }
    }

    #[test]
    fn a_known_shape_passes_only_the_right_status_and_location() {
        let mut shape = Shape::default();
        shape.learn(&parse(b"HTTP/1.1 302 Found\r\nLocation: /a\r\n\r\n").unwrap().unwrap());
        let skip = |reply: &'static str| shape.skip(reply.as_bytes(), b"/b");
        assert_eq!(skip("HTTP/1.1 302 Found\r\nLocation: /b\r\n\r\nnext"), Some(&b"next"[..]));
        assert_eq!(skip("HTTP/1.1 302 Found\r\nLocation: /a\r\n\r\n"), None);
        assert_eq!(skip("HTTP/1.1 302 Found\r\nLocation: /bb\r\n\r\n"), None);
        assert_eq!(skip("HTTP/1.1 301 Found\r\nLocation: /b\r\n\r\n"), None);
    }
}
