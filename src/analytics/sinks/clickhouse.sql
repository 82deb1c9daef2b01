-- Shorthop runs these statements when an insert finds a table missing.
--
-- A batch whose reply was lost is sent again under the same token. A plain MergeTree honours the
-- token only with non_replicated_deduplication_window, and so must every table that a
-- materialized view fills from shorthop_clicks, or it counts the batch twice.

CREATE TABLE IF NOT EXISTS shorthop_clicks
(
    id String CODEC(ZSTD),
    time DateTime('UTC') CODEC(Delta, ZSTD),
    link_id UInt64,
    domain LowCardinality(String),
    code String,
    kind LowCardinality(String),
    address String CODEC(ZSTD),
    country LowCardinality(String),
    referrer LowCardinality(String),
    referrer_url String CODEC(ZSTD),
    browser LowCardinality(String),
    system LowCardinality(String),
    device LowCardinality(String),
    user_agent String CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (domain, code, time)
SETTINGS non_replicated_deduplication_window = 10000;

CREATE TABLE IF NOT EXISTS shorthop_daily
(
    day Date,
    domain LowCardinality(String),
    code String,
    link_id UInt64,
    humans UInt64,
    bots UInt64
)
ENGINE = SummingMergeTree((humans, bots))
PARTITION BY toYYYYMM(day)
ORDER BY (domain, code, link_id, day)
SETTINGS non_replicated_deduplication_window = 10000;

CREATE MATERIALIZED VIEW IF NOT EXISTS shorthop_daily_view TO shorthop_daily AS
SELECT
    toDate(time) AS day,
    domain,
    code,
    link_id,
    countIf(kind = 'human') AS humans,
    countIf(kind != 'human') AS bots
FROM shorthop_clicks
GROUP BY day, domain, code, link_id;
