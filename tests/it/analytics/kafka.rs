//! The Kafka sink, against librdkafka's mock cluster, which speaks the real protocol.

use std::collections::HashSet;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::*;

const PARTITIONS: i32 = 3;
const DELIVERED: &str = "sink_events_total{sink=\"kafka\"}";

/// Every message of the topic: its partition, key and JSON.
fn messages(brokers: &str) -> Vec<(i32, String, Value)> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("group.id", "test");
    let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().unwrap();
    let (mut partitions, mut stored) = (TopicPartitionList::new(), 0);
    for partition in 0..PARTITIONS {
        partitions.add_partition_offset("clicks", partition, Offset::Beginning).unwrap();
        stored += consumer.fetch_watermarks("clicks", partition, TIMEOUT).unwrap().1;
    }
    consumer.assign(&partitions).unwrap();
    let next = |_| {
        let message = wait_for("a message", || consumer.poll(Duration::from_millis(100))?.ok());
        let key = String::from_utf8(message.key().unwrap().to_vec()).unwrap();
        (message.partition(), key, serde_json::from_slice(message.payload().unwrap()).unwrap())
    };
    (0..stored).map(next).collect()
}

#[test]
fn events_wait_out_an_outage_and_arrive_keyed_by_code() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("clicks", PARTITIONS, 1).unwrap();
    let brokers = cluster.bootstrap_servers();
    let mut server = Server::with(&[
        &format!("--kafka={brokers}"),
        "--kafka-topic=clicks",
        "--kafka-option=message.timeout.ms=1500",
        "--sink-addresses=full",
    ]);
    create(&server, "a");
    create(&server, "b");
    click(&server, "a", 10);
    wait_until("the first events", || metric(&server, DELIVERED) == 10);

    cluster.broker_down(1).unwrap();
    click(&server, "a", 40);
    click(&server, "b", 50);
    wait_until("a failure", || metric(&server, "sink_failures_total{sink=\"kafka\"}") > 0);
    server.restart();
    server.wait_for_log("Connection refused");
    cluster.broker_up(1).unwrap();
    wait_until("the backlog", || metric(&server, DELIVERED) == 90);

    let messages = messages(&brokers);
    let ids: HashSet<_> = messages.iter().map(|(_, _, event)| event["id"].to_string()).collect();
    assert_eq!(ids.len(), 100);
    let places: HashSet<_> = messages.iter().map(|(partition, key, _)| (partition, key)).collect();
    assert_eq!(places.len(), 2, "each code keeps to one partition");
    for (_, key, event) in &messages {
        assert_eq!(event["code"], **key);
        assert_eq!(
            (&event["address"], &event["browser"]),
            (&json!("127.0.0.1"), &json!("Firefox"))
        );
    }
}

#[test]
fn a_wrong_option_stops_the_start_without_showing_its_value() {
    let args = ["--kafka=127.0.0.1:1", "--kafka-option=sasl.pasword=hunter2"];
    let stderr = start_failure(Server::builder().args(&args).prepare()).expect(2).stderr;
    assert!(stderr.contains("sasl.pasword") && !stderr.contains("hunter2"), "{stderr}");
}
