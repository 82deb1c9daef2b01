//! Produces each event to Kafka as JSON, keyed by code, at least once.

use std::time::Duration;

use anyhow::bail;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::{ClickRow, ClickSink};
use crate::analytics::Error;

const POLL: Duration = Duration::from_millis(20);

/// Settings that the operator's options may override. The partitioner is the Java client's, so that
/// both put a code in the same partition.
const DEFAULTS: [(&str, &str); 5] = [
    ("client.id", "shorthop"),
    ("enable.idempotence", "true"),
    ("compression.type", "lz4"),
    ("partitioner", "murmur2_random"),
    ("message.timeout.ms", "30000"),
];

/// The Kafka sink.
pub struct Kafka {
    config: ClientConfig,
    topic: String,
    /// Made again after a fatal error, from which a producer does not recover.
    producer: Option<BaseProducer<DeliveryReports>>,
    /// The current batch's token and its acknowledged rows, so that a retry sends only the rest.
    token: String,
    acknowledged: Vec<bool>,
}

#[derive(Default)]
struct DeliveryReports {
    /// Those not yet looked at: a row's index, or why a row failed.
    unread: Mutex<Vec<Result<usize, KafkaError>>>,
    /// The latest trouble with a broker. A row's own report says only that it timed out.
    reason: Mutex<Option<String>>,
}

impl ClientContext for DeliveryReports {
    // The client repeats these throughout an outage, whose cause the sink's thread logs.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("kafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("kafka: {error}: {reason}");
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            // What follows is how long the attempt took, which differs each time.
            *self.reason.lock() = reason.split(" (after ").next().map(str::to_owned);
        }
    }
}

impl ProducerContext for DeliveryReports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        self.unread.lock().push(result.as_ref().map(|_| index).map_err(|(error, _)| error.clone()));
    }
}

impl Kafka {
    /// Makes a producer with librdkafka's `options`. Fails for a wrong one, but not if a broker is
    /// down.
    pub fn new(
        brokers: &[String],
        topic: &str,
        options: &[(String, String)],
    ) -> Result<Self, Error> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", brokers.join(","));
        let options = options.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in DEFAULTS.into_iter().chain(options) {
            config.set(key, value);
        }
        let producer = config.create_with_context(DeliveryReports::default()).map_err(|error| {
            // The error's own text would show the value, which may be a password.
            Error::Invalid(match error {
                KafkaError::ClientConfig(_, cause, key, _) => {
                    format!("--kafka-option {key}: {cause}")
                }
                other => format!("--kafka: {other}"),
            })
        })?;
        let (topic, token) = (topic.to_owned(), String::new());
        Ok(Self { config, topic, producer: Some(producer), token, acknowledged: Vec::new() })
    }

    /// Queues the rows not yet acknowledged, and waits for a report on each.
    fn produce(
        &mut self,
        producer: &BaseProducer<DeliveryReports>,
        rows: &[ClickRow<'_>],
    ) -> anyhow::Result<()> {
        let (mut awaited, mut failure) = (0, None);
        for (index, row) in rows.iter().enumerate().filter(|(index, _)| !self.acknowledged[*index])
        {
            let json = serde_json::to_vec(row)?;
            let record =
                BaseRecord::with_opaque_to(&self.topic, index).key(row.code).payload(&json);
            if let Err((error, _)) = producer.send(record) {
                failure = Some(error);
                break;
            }
            awaited += 1;
        }
        // Every message is reported on by message.timeout.ms.
        while awaited > 0 {
            producer.poll(POLL);
            for report in producer.context().unread.lock().drain(..) {
                awaited -= 1;
                match report {
                    Ok(index) => self.acknowledged[index] = true,
                    Err(error) => failure = Some(error),
                }
            }
        }
        let mut reason = producer.context().reason.lock();
        match (failure, &*reason) {
            (Some(error), Some(reason)) => bail!("topic {}: {error}: {reason}", self.topic),
            (Some(error), None) => bail!("topic {}: {error}", self.topic),
            (None, _) => *reason = None,
        }
        Ok(())
    }
}

impl ClickSink for Kafka {
    fn name(&self) -> &'static str {
        "kafka"
    }

    fn send(&mut self, token: &str, rows: &[ClickRow<'_>]) -> anyhow::Result<()> {
        if self.token != token {
            self.token = token.to_owned();
            self.acknowledged = vec![false; rows.len()];
        }
        let producer = match self.producer.take() {
            Some(producer) => producer,
            None => self.config.create_with_context(DeliveryReports::default())?,
        };
        let result = self.produce(&producer, rows);
        self.producer = producer.client().fatal_error().is_none().then_some(producer);
        result
    }
}
