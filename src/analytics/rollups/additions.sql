-- What has been added to schema.sql. Version 0.1.0 ignores it, so the format's version is the same.

-- The hour of all of a run's clicks, counted from 1970, or null if they are from anywhere in its day.
ALTER TABLE run ADD COLUMN hour INTEGER;

-- Totals whose referrers must be summed again from the links' records.
CREATE TABLE recount (day INTEGER NOT NULL, owner INTEGER NOT NULL, UNIQUE (day, owner)) STRICT;

-- The paths that missed most often (../misses.rs).
CREATE TABLE misses (day INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
