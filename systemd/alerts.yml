# Prometheus alert rules, for a scrape job named "shorthop".
groups:
  - name: shorthop
    rules:
      - alert: ShorthopDown
        expr: up{job="shorthop"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The server does not answer. See journalctl -u shorthop.
      - alert: ShorthopRestarting
        expr: changes(shorthop_start_time_seconds[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: The server keeps starting again. See journalctl -u shorthop.
      - alert: ShorthopCannotWrite
        expr: shorthop_disk_state{state="writable"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Changes are refused, though redirects go on. Make room or delete links, or mend the disk and restart.
      - alert: ShorthopLogDamaged
        expr: shorthop_log_damaged_segments_total > 0 or increase(shorthop_cold_read_errors_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: Some links cannot be read from the disk, and their visitors get 503. Restore a backup, or run shorthop repair.
      - alert: ShorthopCheckpointsFailing
        expr: increase(shorthop_checkpoint_failures_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No checkpoint can be written, so a restart would take long. The log says why.
      - alert: ShorthopClicksNotSaved
        expr: increase(shorthop_click_flush_failures_total[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Click totals are held only in memory. Make room on the disk before a restart.
      - alert: ShorthopDiskFilling
        # A repair needs room for a second copy of the live links.
        expr: >-
          shorthop_disk_free_bytes < shorthop_disk_size_bytes / 10
          or shorthop_disk_free_bytes < shorthop_log_live_bytes
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The data folder's disk is nearly full.
      - alert: ShorthopServerErrors
        expr: >-
          sum without (status) (rate(shorthop_replies_total{status=~"5.."}[5m]))
          / sum without (status) (rate(shorthop_replies_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of replies are server errors.
      - alert: ShorthopSlowCommits
        expr: histogram_quantile(0.99, rate(shorthop_commit_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The disk takes over half a second to sync changes.
      - alert: ShorthopQueueFull
        expr: shorthop_queue_depth / shorthop_queue_capacity > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.queue }} queue is nearly full; past that, requests get 503.
      - alert: ShorthopSheddingConnections
        expr: increase(shorthop_connections_shed_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Connections are closed for want of descriptors or buffer space.
      - alert: ShorthopSheddingRequests
        expr: increase(shorthop_requests_shed_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Requests get 503 because those that wait hold too much memory.
      - alert: ShorthopDroppingEvents
        expr: increase(shorthop_analytics_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Analytics are missing clicks. Click totals stay exact.
      - alert: ShorthopRollupsFailing
        expr: increase(shorthop_rollups_failures_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The built-in stats cannot be written, or were damaged. The log has the cause.
      - alert: ShorthopSinkDown
        # One try can take a minute to time out.
        expr: increase(shorthop_sink_failures_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Events for {{ $labels.sink }} wait in the spool, and are lost once it is full.
      - alert: ShorthopDroppingAccessLog
        expr: increase(shorthop_access_log_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The access log is missing lines. Its disk is full or too slow.
      - alert: ShorthopFeedOverflowing
        expr: increase(shorthop_feed_overflows_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The feed of changes is full, so its busiest owner's oldest entries are only in the audit log.
      - alert: ShorthopLosingSpooledEvents
        expr: increase(shorthop_spool_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A sink of click events has been away for so long that the spool is full.
      - alert: ShorthopReloadFailed
        expr: shorthop_reload_failed == 1
        labels: { severity: warning }
        annotations:
          summary: A reload could not use the blocklist or a certificate. The log names the file.
      - alert: ShorthopCertificateExpiring
        expr: shorthop_certificate_expiry_timestamp_seconds - time() < 10 * 86400
        for: 1h
        labels: { severity: critical }
        annotations:
          summary: The certificate {{ $labels.certificate }} expires within ten days.
      - alert: ShorthopCertificateOrdersFailing
        expr: shorthop_acme_failing_hosts > 0
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: A host cannot get its certificate. The log names it, and the cause.
      - alert: ShorthopCertificatesUnsaved
        expr: shorthop_acme_unsaved_files > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: ACME files cannot be written, and a restart would lose them. The log has the cause.
      - alert: ShorthopClusterNodeBehind
        expr: shorthop_cluster_lag_seconds > 60
        labels: { severity: critical }
        annotations:
          summary: The node cannot follow the cluster's database, so it refuses changes and misses edits.
      - alert: ShorthopClusterNodeUnready
        expr: shorthop_cluster_ready == 0 or shorthop_cluster_takes_keys == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: The node does not follow the cluster, so it refuses keys. Its log has the cause.
