//! The analytics settings of `serve`, and the start of analytics on top of a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::ValueEnum;

use super::UsageError;
use crate::analytics::{
    self, AddressDetail, Analytics, AnalyticsConfig, ClickHouse, ClickSink, EventsFile, LinkLookup,
    Webhook,
};
use crate::store::{Departure, Shared, Store};
use crate::sys::clock::DAY_SECS;
use crate::visitor::{Countries, Geoip};

const SPOOL_MIN_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
#[group(id = "analytics-settings")]
pub struct AnalyticsSettings {
    /// Record when, from where and on what links are clicked; totals are counted either way
    #[arg(long, value_enum, default_value = "on")]
    analytics: OnOff,
    /// How long stats are kept, such as 90d, or forever
    #[arg(long, value_name = "TIME", default_value = "400d", value_parser = parse_retention)]
    analytics_retention: Retention,
    /// A MaxMind-format database, to find visitors' countries for stats and rules
    #[arg(long, value_name = "FILE")]
    geoip: Option<PathBuf>,
    /// The header in which a trusted proxy names the country, such as CF-IPCountry
    #[arg(long, value_name = "NAME")]
    country_header: Option<http::HeaderName>,
    /// Append each click to this file as a line of JSON; SIGHUP opens it again
    #[arg(long, value_name = "FILE")]
    events_file: Option<PathBuf>,
    /// Post batches of clicks to this URL
    #[arg(long, value_name = "URL")]
    events_webhook: Option<String>,
    /// Sign those posts with this Standard Webhooks secret: whsec_ and then base64
    #[arg(long, value_name = "SECRET")]
    events_webhook_secret: Option<String>,
    /// Send each click to ClickHouse: http://user:password@host:8123/?database=name
    #[arg(long, value_name = "URL")]
    clickhouse: Option<String>,
    /// Send each click to these Kafka brokers (host:port,host:port)
    #[arg(long, value_name = "BROKERS", value_delimiter = ',')]
    kafka: Vec<String>,
    /// The Kafka topic
    #[arg(long, value_name = "NAME", default_value = "shorthop.clicks")]
    kafka_topic: String,
    /// A librdkafka setting; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_key_value)]
    kafka_option: Vec<(String, String)>,
    /// How much of visitors' addresses the file, the webhook, ClickHouse and Kafka get
    #[arg(long, value_enum, value_name = "PART", default_value = "truncated")]
    sink_addresses: AddressDetail,
    /// The most disk that clicks may take while they wait for one of those
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = parse_spool_size)]
    spool_size: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OnOff {
    #[value(alias = "true")]
    On,
    #[value(alias = "false")]
    Off,
}

/// In days; `None` is forever.
#[derive(Clone, Copy)]
struct Retention(Option<u64>);

fn parse_retention(text: &str) -> Result<Retention, &'static str> {
    match super::duration(text).map(|time| time.as_secs().div_ceil(DAY_SECS)) {
        Ok(days @ 1..) => Ok(Retention(Some(days))),
        _ if text == "forever" => Ok(Retention(None)),
        _ => Err("give a time such as 90d or 52w, or forever"),
    }
}

fn parse_spool_size(text: &str) -> Result<u64, &'static str> {
    super::size(text)
        .filter(|&bytes| bytes >= SPOOL_MIN_BYTES)
        .ok_or("give MiB or GiB, at least 4MiB")
}

fn parse_key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("give KEY=VALUE, such as linger.ms=50")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Starts analytics unless it is off, and subscribes it to the store's deletions and changes of owner.
pub fn start(
    args: &AnalyticsSettings,
    data: &Path,
    store: &Store,
    countries: &Countries,
) -> anyhow::Result<Option<Analytics>> {
    if args.analytics == OnOff::Off {
        if let Some(flag) = args.first_sink_flag() {
            return Err(UsageError(format!("{flag} needs --analytics on")).into());
        }
        analytics::remove_swept_marker(data);
        if let Err(error) = analytics::checkpoint_wal(data) {
            tracing::warn!(%error, "backups may lack the last stats from before this start");
        }
        return Ok(None);
    }
    let lookup = Arc::new(store.clone());
    let started = args.config(data, countries).and_then(|config| Analytics::start(config, lookup));
    let analytics = started.map_err(|error| match error {
        analytics::Error::Invalid(cause) => anyhow::Error::from(UsageError(cause)),
        other => other.into(),
    })?;
    let handle = analytics.clone();
    store.on_departure(move |link, how| match how {
        Departure::Deleted => handle.delete_link(link),
        Departure::GivenAway => handle.change_owner(link),
    });
    Ok(Some(analytics))
}

impl AnalyticsSettings {
    /// Returns true if a setting would do nothing without `--trusted-proxy`.
    pub fn needs_trusted_proxy(&self) -> bool {
        self.country_header.is_some()
    }

    /// Opens the sources of visitors' countries, which rules use even with analytics off.
    pub fn countries(&self) -> Result<Countries, UsageError> {
        let geoip = self.geoip.as_deref().map(Geoip::open).transpose().map_err(UsageError)?;
        Ok(Countries { geoip, header: self.country_header.as_ref().map(ToString::to_string) })
    }

    fn first_sink_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--events-file", self.events_file.is_some()),
            ("--events-webhook", self.events_webhook.is_some()),
            ("--clickhouse", self.clickhouse.is_some()),
            ("--kafka", !self.kafka.is_empty()),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    fn config(
        &self,
        data: &Path,
        countries: &Countries,
    ) -> Result<AnalyticsConfig, analytics::Error> {
        let mut sinks: Vec<Box<dyn ClickSink>> = Vec::new();
        match (&self.events_webhook, self.events_webhook_secret.as_deref()) {
            (Some(url), secret) => sinks.push(Box::new(Webhook::new(url, secret)?)),
            (None, None) => {}
            (None, Some(_)) => {
                let cause = "--events-webhook-secret needs --events-webhook";
                return Err(analytics::Error::Invalid(cause.into()));
            }
        }
        if let Some(url) = &self.clickhouse {
            sinks.push(Box::new(ClickHouse::new(url)?));
        }
        if !self.kafka.is_empty() {
            #[cfg(feature = "kafka")]
            sinks.push(Box::new(analytics::Kafka::new(
                &self.kafka,
                &self.kafka_topic,
                &self.kafka_option,
            )?));
            #[cfg(not(feature = "kafka"))]
            return Err(analytics::Error::Invalid(
                "--kafka: this build has no Kafka client; build with `--features kafka`".into(),
            ));
        }
        Ok(AnalyticsConfig {
            data: data.to_owned(),
            retention_days: self.analytics_retention.0,
            geoip: countries.geoip.clone(),
            sinks,
            events_file: self.events_file.as_deref().map(EventsFile::open).transpose()?,
            addresses: self.sink_addresses,
            spool_max_bytes: self.spool_size,
        })
    }
}

impl LinkLookup for Store {
    fn owners(&self, links: &[u64], each: &mut dyn FnMut(Option<&str>)) {
        Shared::owners(self, links, each);
    }

    fn domain(&self, number: u32) -> Option<String> {
        Some(self.view().catalog().domain(number)?.host.to_string())
    }
}
