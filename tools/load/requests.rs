//! What to send: the links, the bytes of each request, and the reply that it must get.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use crate::args::RunArgs;
use crate::popularity::Popularity;
use crate::sample::{self, Targets};
use crate::visitors::{AGENTS, referrers};

const ACCEPT: &str = "Accept: text/html,*/*;q=0.8\r\nAccept-Language: fil,en;q=0.9\r\nAccept-Encoding: gzip, deflate, br, zstd\r\n";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Request {
    Visit { link: u64 },
    Create,
}

#[derive(Clone)]
enum Links {
    Sample(Targets),
    /// Codes, percent-encoded, with their targets.
    Listed(Arc<[(String, String)]>),
}

/// Each thread has a copy of its own.
#[derive(Clone)]
pub struct Requests {
    links: Links,
    popularity: Popularity,
    rng: Rng,
    /// What follows the code in a visit, for each kind of visitor.
    visitors: Vec<String>,
    create_head: String,
    pub status: u16,
    location: Option<String>,
}

impl Requests {
    pub fn new(args: &RunArgs, host: &str) -> Result<Self> {
        let (count, links) = match &args.links_file {
            Some(path) => {
                let listed = read_links(path)?;
                (listed.len() as u64, Links::Listed(listed.into()))
            }
            None => (args.sample.links, Links::Sample(Targets::new(args.sample.target_bytes))),
        };
        let key = args.server.key.as_ref().map(|key| format!("Authorization: Bearer {key}\r\n"));
        Ok(Self {
            links,
            popularity: Popularity::new(args.traffic, count, args.zipf_exponent),
            rng: args.seed.map_or_else(Rng::new, Rng::with_seed),
            visitors: visitors(host, args.varied_visitors),
            create_head: format!(
                "POST /api/v1/links HTTP/1.1\r\nHost: {host}\r\n{}Content-Type: application/json\r\n",
                key.unwrap_or_default()
            ),
            status: args.expect_status,
            location: args.expect_location.clone(),
        })
    }

    /// A copy that makes different choices.
    pub fn fork(&mut self) -> Self {
        Self { rng: self.rng.fork(), ..self.clone() }
    }

    pub fn pick(&mut self, create_share: f64) -> Request {
        if create_share > 0.0 && self.rng.f64() < create_share {
            return Request::Create;
        }
        Request::Visit { link: self.popularity.pick(&mut self.rng) }
    }

    pub fn write(&mut self, request: Request, out: &mut Vec<u8>) {
        match request {
            Request::Visit { link } => self.write_visit(link, out),
            Request::Create => self.write_create(out),
        }
    }

    /// Where a visit to `link` must be sent.
    pub fn location(&mut self, link: u64) -> &[u8] {
        match (&self.location, &mut self.links) {
            (Some(fixed), _) => fixed.as_bytes(),
            (None, Links::Sample(targets)) => targets.target(link),
            (None, Links::Listed(links)) => links[link as usize].1.as_bytes(),
        }
    }

    fn write_visit(&mut self, link: u64, out: &mut Vec<u8>) {
        out.extend_from_slice(b"GET /");
        match &self.links {
            Links::Sample(_) => out.extend_from_slice(&sample::code(link)),
            Links::Listed(links) => out.extend_from_slice(links[link as usize].0.as_bytes()),
        }
        out.extend_from_slice(self.visitors[self.rng.usize(..self.visitors.len())].as_bytes());
    }

    fn write_create(&mut self, out: &mut Vec<u8>) {
        let body = format!(r#"{{"url":"https://example.com/created/{:016x}"}}"#, self.rng.u64(..));
        write!(out, "{}Content-Length: {}\r\n\r\n{body}", self.create_head, body.len())
            .expect("writing to memory cannot fail");
    }
}

fn visitors(host: &str, varied: bool) -> Vec<String> {
    let visitor = |agent: &str, referrer: &str| {
        let referer =
            if referrer.is_empty() { String::new() } else { format!("Referer: {referrer}\r\n") };
        format!(" HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {agent}\r\n{ACCEPT}{referer}\r\n")
    };
    if !varied {
        return vec![visitor(AGENTS[0], "")];
    }
    referrers().iter().flat_map(|referrer| AGENTS.map(|agent| visitor(agent, referrer))).collect()
}

fn read_links(path: &Path) -> Result<Vec<(String, String)>> {
    let name = path.display();
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let mut links = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [code, target] => {
                let code = utf8_percent_encode(code.trim_start_matches('/'), CONTROLS);
                links.push((code.to_string(), target.to_owned()));
            }
            _ => bail!("{name}, line {number}: expected a code, white space and a target"),
        }
    }
    ensure!(!links.is_empty(), "{name} holds no links");
    Ok(links)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{TARGET_BYTES, TARGET_BYTES_RANGE, code};

    /// The floor server counts requests by their length, and the published figures state it.
    #[test]
    fn the_benchmark_request_is_259_bytes() {
        assert_eq!("GET /".len() + sample::CODE_BYTES + visitors("s.example", false)[0].len(), 259);
    }

    #[test]
    fn sample_codes_are_distinct() {
        let codes: std::collections::HashSet<_> = (0..100_000).map(code).collect();
        assert_eq!(codes.len(), 100_000);
    }

    #[test]
    fn sample_targets_have_the_length_asked_for() {
        for bytes in [*TARGET_BYTES_RANGE.start(), TARGET_BYTES, *TARGET_BYTES_RANGE.end()] {
            let mut targets = Targets::new(bytes);
            let (text, target) = targets.link(7);
            assert_eq!((text.as_bytes(), target.len()), (&code(7)[..], bytes));
        }
    }
}
