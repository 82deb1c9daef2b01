-- One row. Every write locks it first, so the order of sequence numbers is the order of commits.
create table shorthop.head (
    only_row boolean primary key default true check (only_row),
    journal bytea, -- null until the first node has moved in
    seq bigint not null default 0,
    token bytea, -- of the latest batch
    next_link_id bigint not null default 1,
    next_code bigint not null default 0,
    origin text -- shorthop.origin() when those two were last dealt out
);
insert into shorthop.head default values;

-- Changes with every restore, failover and restart: with all that can take the database back in time.
create function shorthop.origin() returns text language sql stable as $$
    select extract(epoch from pg_postmaster_start_time()) || ' ' || 'shorthop.head'::regclass::oid
$$;

-- The compacted journal: the latest record of each code, key, domain and idempotency key.
create table shorthop.record (
    seq bigint not null,
    id bigint not null, -- a link's ID; for other records, the first link ID of their batch
    target bigint, -- a hash of domain, owner and target; null for all but links
    folded bigint, -- a hash of domain and folded code, for links that ignore case
    slot smallint not null, -- 0 to 4095; -1 for keys, domains and secrets; -2 for receipts
    key bytea primary key,
    body bytea not null
);
create unique index on shorthop.record (seq);
create index on shorthop.record (id) where target is not null;
create index on shorthop.record (target) where target is not null;
create index on shorthop.record (folded) where folded is not null;
create index on shorthop.record (seq) where slot = -1;
create index on shorthop.record (seq) where slot = -2;

-- Recent batches: to answer one that is sent again, and to notice a rewind.
create table shorthop.batch (
    seq bigint primary key,
    at timestamptz not null default clock_timestamp(),
    first_id bigint not null,
    first_code bigint not null,
    token bytea not null unique
);
create index on shorthop.batch (at);

-- Each node's cumulative clicks and rollups.
create table shorthop.node (id bigint primary key, sends bigint not null, at timestamptz not null);
create table shorthop.figure (
    node bigint,
    day bigint,
    key bytea,
    body bytea not null,
    primary key (key, day, node)
) with (fillfactor = 70);
create index on shorthop.figure (day);

-- Stores records, numbered from last_seq + 1. IDs from 2^48 stand for those from first_id.
create function shorthop.put(
    last_seq bigint, first_id bigint,
    keys bytea[], slots smallint[], ids bigint[], targets bigint[], foldeds bigint[], bodies bytea[]
) returns void language plpgsql as $$
begin
    insert into shorthop.record (seq, id, target, folded, slot, key, body)
    select last_seq + n.place,
        case when n.id >= 1::bigint << 48 then n.id - (1::bigint << 48) + first_id else n.id end,
        n.target, n.folded, n.slot, n.key, n.body
    from unnest(keys, slots, ids, targets, foldeds, bodies)
        with ordinality as n (key, slot, id, target, folded, body, place)
    on conflict (key) do update set seq = excluded.seq, id = excluded.id,
        target = excluded.target, folded = excluded.folded, body = excluded.body;
end $$;

-- Stores a batch, if the node that decided it knew every record that the decision rests on. The
-- node has those of slots [held_from, held_to) up to seen_seq, and those numbered in `known`.
-- Returns one of:
--   'stored', the first link ID, the first leased code counter
--   'news', an ID, a sequence number, a body; for each record that the node did not know
--   'rewound'
create function shorthop.write(
    batch_token bytea, seen_token bytea, seen_seq bigint, held_from smallint, held_to smallint,
    known bigint[], read_keys bytea[], read_targets bigint[], read_foldeds bigint[],
    read_domains bytea[], new_links bigint, lease bigint,
    keys bytea[], slots smallint[], ids bigint[], targets bigint[], foldeds bigint[], bodies bytea[]
) returns table (verdict text, first bigint, second bigint, record bytea) language plpgsql as $$
declare
    h shorthop.head;
begin
    -- The lock is itself a write. So a repeated batch, or a mere refusal, is answered only once
    -- all that came before it is on the standby.
    select * into h from shorthop.head for update;

    return query select 'stored', b.first_id, b.first_code, null::bytea
        from shorthop.batch b where b.token = batch_token;
    if found then return; end if;

    if not exists (select from shorthop.batch b where b.token = seen_token) then
        return query select 'rewound', 0::bigint, 0::bigint, null::bytea;
        return;
    end if;

    return query
        with was_read as (
            select r.* from shorthop.record r where r.slot = -1 and r.seq > seen_seq
            union all select r.* from shorthop.record r where r.key = any (read_keys)
            union all select r.* from shorthop.record r where r.target = any (read_targets)
            union all select r.* from shorthop.record r where r.folded = any (read_foldeds)
            union all select one.* from unnest(read_domains) prefix, lateral (
                select r.* from shorthop.record r
                where r.key > prefix and r.key < prefix || '\xff'::bytea and r.target is not null
                order by r.key limit 1
            ) one
        )
        select 'news', w.id, w.seq, w.body from was_read w
        where (w.seq > seen_seq or (w.slot >= 0 and not (w.slot >= held_from and w.slot < held_to)))
            and w.seq not in (select unnest(known))
        order by w.seq limit 20000;
    if found then
        -- Nothing is promised on the strength of this answer, so it need not wait for a disk.
        set local synchronous_commit = off;
        return;
    end if;

    if cardinality(keys) > 0 or lease > 0 then
        -- A lost future may have dealt out the next numbers, and no node need remember it. So codes
        -- go on from a random place among the 62^7, and IDs from 65,536 for each second since 2026.
        if h.origin is distinct from shorthop.origin() then
            h.next_code := floor(random() * 3521614606208);
            h.next_link_id := greatest(h.next_link_id + 65536,
                least((extract(epoch from clock_timestamp()) - 1767225600) * 65536, 2 ^ 47));
        end if;
        perform shorthop.put(h.seq, h.next_link_id, keys, slots, ids, targets, foldeds, bodies);
        h.seq := h.seq + greatest(cardinality(keys), 1);
        insert into shorthop.batch (seq, first_id, first_code, token)
            values (h.seq, h.next_link_id, h.next_code, batch_token);
        update shorthop.head set seq = h.seq, token = batch_token, origin = shorthop.origin(),
            next_link_id = h.next_link_id + new_links, next_code = h.next_code + lease;
    end if;
    return query select 'stored', h.next_link_id, h.next_code, null::bytea;
end $$;

-- Replaces some of a node's figures, and returns how often the node has done so.
create function shorthop.report(sender bigint, keys bytea[], days bigint[], bodies bytea[])
returns bigint language plpgsql as $$
declare
    total bigint;
begin
    insert into shorthop.node as n values (sender, 1, now())
        on conflict (id) do update set sends = n.sends + 1, at = now() returning n.sends into total;
    insert into shorthop.figure as f (node, day, key, body)
        select sender, n.day, n.key, n.body from unnest(keys, days, bodies) n (key, day, body)
        where n.body <> ''
        on conflict (key, day, node) do update set body = excluded.body where f.body <> excluded.body;
    delete from shorthop.figure f using unnest(keys, days, bodies) n (key, day, body)
        where n.body = '' and f.key = n.key and f.day = n.day and f.node = sender;
    return total;
end $$;

-- Forgets some old receipts, batches and rollups, and says whether more may be due. A batch stays for three
-- days after the next one, so that a node can be away that long without a rebuild.
create function shorthop.sweep(first_kept_day bigint) returns boolean language plpgsql as $$
declare
    receipts bigint;
    batches bigint;
    figures bigint;
begin
    delete from shorthop.record where key in (
        select r.key from shorthop.record r where r.slot = -2 and r.seq <= (
            select b.seq from shorthop.batch b where b.at < now() - interval '25 hours'
            order by b.at desc limit 1
        ) limit 10000 for update skip locked
    );
    get diagnostics receipts = row_count;
    delete from shorthop.batch where seq in (
        select old.seq from shorthop.batch old where old.seq < (
            select b.seq from shorthop.batch b where b.at < now() - interval '3 days'
            order by b.at desc limit 1
        ) limit 10000 for update skip locked
    );
    get diagnostics batches = row_count;
    -- Click totals have day 0.
    delete from shorthop.figure where (key, day, node) in (
        select f.key, f.day, f.node from shorthop.figure f where f.day > 0 and f.day < first_kept_day
        limit 10000 for update skip locked
    );
    get diagnostics figures = row_count;
    return greatest(receipts, batches, figures) = 10000;
end $$;
