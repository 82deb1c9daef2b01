//! The `fill` command: creates the sample links through the batch API.

use std::io::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanCount;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::args::{FillArgs, KeyExchange, ServerArgs};
use crate::sample::Targets;
use crate::{progress, server};

const BATCH_MAX_LINKS: usize = 10_000;
const BATCH_MAX_TARGET_BYTES: usize = 4 << 20;
const ANSWER_MAX_BYTES: u64 = 64 << 20;
const BATCH_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default, Serialize)]
struct Filled {
    created: u64,
    existing: u64,
    seconds: f64,
}

#[derive(Deserialize)]
struct Answer {
    results: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    status: u16,
    #[serde(default)]
    detail: String,
}

pub fn fill(args: &FillArgs) -> Result<()> {
    let (agent, links, start) = (agent(&args.server)?, args.sample.links, Instant::now());
    let mut targets = Targets::new(args.sample.target_bytes);
    let batch_links = BATCH_MAX_LINKS.min(BATCH_MAX_TARGET_BYTES / args.sample.target_bytes);
    let bar = progress::bar(links, "{human_pos} of {human_len} links");
    let mut filled = Filled::default();
    for first in (0..links).step_by(batch_links) {
        let numbers = first..links.min(first + batch_links as u64);
        for row in post(&agent, &args.server, &batch(&mut targets, numbers))?.results {
            match row.status {
                201 => filled.created += 1,
                409 => filled.existing += 1,
                status => bail!("a link was refused with {status}: {}", row.detail.escape_debug()),
            }
        }
        bar.set_position(filled.created + filled.existing);
    }
    bar.finish_and_clear();
    filled.seconds = start.elapsed().as_secs_f64();
    let text = if args.json { serde_json::to_string(&filled)? } else { filled.describe() };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

impl Filled {
    fn describe(&self) -> String {
        let (created, existing) = (HumanCount(self.created), HumanCount(self.existing));
        format!("{created} links created and {existing} there already, in {:.1} s", self.seconds)
    }
}

fn agent(server: &ServerArgs) -> Result<ureq::Agent> {
    let trusted = server::trusted(server.ca_cert.as_deref())?;
    let roots = trusted.iter().map(|der| Certificate::from_der(der).to_owned());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(server::provider(KeyExchange::Hybrid))
        .root_certs(RootCerts::from(roots));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(BATCH_TIMEOUT));
    Ok(config.build().into())
}

fn batch(targets: &mut Targets, numbers: Range<u64>) -> Value {
    let link = |number| {
        let (code, target) = targets.link(number);
        json!({"alias": code, "url": target})
    };
    json!({"links": numbers.map(link).collect::<Value>()})
}

fn post(agent: &ureq::Agent, server: &ServerArgs, batch: &Value) -> Result<Answer> {
    let key = server.key.as_ref().context("creating links needs --key or SHORTHOP_KEY")?;
    let url = server.url.join("/api/v1/batch")?;
    let mut reply = agent
        .post(url.as_str())
        .header("Authorization", format!("Bearer {key}"))
        .content_type("application/json")
        .send(batch.to_string())
        .with_context(|| format!("cannot reach {url}"))?;
    let body = reply.body_mut().with_config().limit(ANSWER_MAX_BYTES).read_to_vec()?;
    let detail = || serde_json::from_slice::<Row>(&body).map(|row| row.detail).unwrap_or_default();
    ensure!(
        reply.status() == 200,
        "{url} answered {}: {}",
        reply.status(),
        detail().escape_debug()
    );
    serde_json::from_slice(&body).with_context(|| format!("{url} did not answer as Shorthop does"))
}
