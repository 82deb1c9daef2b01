-- What has been added to schema.sql. Version 0.1.0 ignores it, so the format's version is the same.

-- The hour of all of a run's clicks, counted from 1970, or null if they are from anywhere in its day.
ALTER TABLE run ADD COLUMN hour INTEGER;
-- Whether it was begun once its period was over, and so has sections.
ALTER TABLE run ADD COLUMN final INTEGER NOT NULL DEFAULT 0;

-- Totals whose referrers must be summed again from the links' records.
CREATE TABLE recount (day INTEGER NOT NULL, owner INTEGER NOT NULL, UNIQUE (day, owner)) STRICT;

-- The sum of a run's records from first_link to last_link, of which there are `links` (sections.rs).
CREATE TABLE section (
    run INTEGER NOT NULL,
    first_link INTEGER NOT NULL,
    last_link INTEGER NOT NULL,
    links INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (run, last_link)
) STRICT;

-- The paths that missed most often (../misses.rs).
CREATE TABLE misses (day INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
