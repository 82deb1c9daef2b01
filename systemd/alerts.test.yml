# Run with: promtool test rules systemd/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy server raises nothing
    interval: 1m
    input_series:
      - { series: 'shorthop_disk_state{state="writable"}', values: 1x90 }
      - { series: 'shorthop_disk_state{state="full"}', values: 0x90 }
      - { series: 'shorthop_replies_total{status="302"}', values: 0+1000x90 }
      - { series: 'shorthop_replies_total{status="503"}', values: 0+1x90 }
      - { series: 'shorthop_queue_depth{queue="changes"}', values: 10x90 }
      - { series: 'shorthop_queue_capacity{queue="changes"}', values: 100x90 }
      - { series: 'shorthop_certificate_expiry_timestamp_seconds{certificate="a"}', values: 2592000x90 }
      - { series: 'shorthop_sink_failures_total{sink="kafka"}', values: 0x69 3x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'shorthop_disk_state{state="writable"}', values: 0x90 }
      - { series: 'shorthop_replies_total{status="302"}', values: 0+1000x90 }
      - { series: 'shorthop_replies_total{status="503"}', values: 0+50x90 }
      - { series: 'shorthop_queue_depth{queue="changes"}', values: 90x90 }
      - { series: 'shorthop_queue_capacity{queue="changes"}', values: 100x90 }
      - { series: 'shorthop_certificate_expiry_timestamp_seconds{certificate="a"}', values: 86400x90 }
      - { series: shorthop_rollups_failures_total, values: 0+60x90 }
      - { series: shorthop_log_damaged_segments_total, values: 0x10 1x80 }
      - { series: shorthop_checkpoint_failures_total, values: 0+1x90 }
      - { series: 'shorthop_sink_failures_total{sink="kafka"}', values: 0+1x90 }
      - { series: shorthop_access_log_dropped_total, values: 0+5x90 }
      - { series: shorthop_feed_overflows_total, values: 0+1x90 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="ShorthopCannotWrite"}', value: 1 }
          - { labels: '{alertname="ShorthopLogDamaged"}', value: 1 }
          - { labels: '{alertname="ShorthopCheckpointsFailing"}', value: 1 }
          - { labels: '{alertname="ShorthopServerErrors"}', value: 1 }
          - { labels: '{alertname="ShorthopQueueFull"}', value: 1 }
          - { labels: '{alertname="ShorthopCertificateExpiring"}', value: 1 }
          - { labels: '{alertname="ShorthopRollupsFailing"}', value: 1 }
          - { labels: '{alertname="ShorthopSinkDown"}', value: 1 }
          - { labels: '{alertname="ShorthopDroppingAccessLog"}', value: 1 }
          - { labels: '{alertname="ShorthopFeedOverflowing"}', value: 1 }
