//! A call to the API that a child process makes through its parent, as one line of JSON each way.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct PipedRequest {
    pub method: String,
    /// The path, with its query.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

#[derive(Serialize, Deserialize)]
pub struct PipedReply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

pub fn write_line(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(&[super::to_json(message), vec![b'\n']].concat())
}
