-- Days count from 1970 in UTC. Every blob ends in the low four bytes of its xxh3-64.

-- Numbers start at 1; 0 stands for everyone.
CREATE TABLE owner (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;

-- An owner's encoded counts (counts.rs) for one day or, from 2^32 on, for one hour (period.rs).
CREATE TABLE total (
    owner INTEGER NOT NULL,
    day INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (owner, day)
) STRICT;
CREATE INDEX total_by_day ON total (day);

CREATE TABLE run (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    day INTEGER NOT NULL,
    -- How many merges its records have been through.
    level INTEGER NOT NULL,
    -- The run that its records are being moved to.
    merging_into INTEGER,
    -- Deletions have shortened its lists in `leaders`, so a merge must rebuild them.
    stale INTEGER NOT NULL DEFAULT 0
) STRICT;

-- A run's records (pages.rs), up to and including those of last_link.
CREATE TABLE page (
    run INTEGER NOT NULL,
    last_link INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (run, last_link)
) STRICT;

-- An owner's most clicked links in a run (top_links.rs).
CREATE TABLE leaders (
    run INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (run, owner)
) STRICT;
