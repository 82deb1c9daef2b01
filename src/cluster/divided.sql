-- Lets a database of schema 2 be one of several. It is one statement, and does nothing the second time.
--
-- A slot map is known by its number of databases, so that number also tells a stale map from a newer one.
do $divide$
declare
    node_role regrole;
begin
    -- Waits for the commits that are under way. Polls queue behind it, so the wait is short.
    set local lock_timeout = '1500ms';
    lock table shorthop.head;
    if to_regclass('shorthop.member') is not null then return; end if;

    alter table shorthop.head
        add cluster bytea, -- the first database's journal
        add number integer not null default 0,
        -- Nodes with a smaller map may not read. It is 0 while this database is being filled.
        add databases integer not null default 0,
        -- Nodes may write only to the slots that this database has in a map of at least this size.
        add fence integer not null default 0,
        add leaving bytea, -- a bit for each slot that is being moved away
        add incoming bytea, -- in the first database: the journal that they are being moved to
        add id_floor bigint not null default 0, -- no batch with a lower link ID is stored any more
        add base_seq bigint, add base_token bytea, -- see shorthop.arrival.mark
        add stored_seq bigint;
    update shorthop.head set stored_seq = seq, cluster = journal, databases = (journal is not null)::integer;
    -- Fails a call of the former shorthop.write that was waiting for the lock above.
    alter table shorthop.head add check (stored_seq = seq);
    alter table shorthop.node add lag_millis bigint;

    -- In the first database: all the others.
    create table shorthop.member (
        number integer primary key, url text not null, journal bytea not null,
        base_seq bigint not null, base_token bytea not null, marks bigint[] not null
    );
    -- In the first database: the next link ID. It is unlogged so that taking IDs waits for no disk, and
    -- is therefore empty after a crash or a failover. No ID from id_reserve on has been dealt.
    create unlogged table shorthop.dealer (
        next_id bigint not null, origin text not null,
        -- The deal from watcher on is to delete these domains, and no later deal has touched them.
        watched bigint[], watcher bigint
    );
    create table shorthop.id_reserve as select next_link_id as id from shorthop.head;
    insert into shorthop.dealer
    select next_link_id, origin from shorthop.head where origin = shorthop.origin();

    -- In a database that is being filled: how far each source has been copied.
    create table shorthop.arrival (
        source integer primary key,
        seq bigint not null default 0,
        token bytea, -- of the source's latest batch then, to notice if it goes back in time
        fenced_at timestamptz, -- by the source's clock
        -- A node that has every source up to its mark has this database up to base_seq.
        mark bigint,
        figure_key bytea default '', figure_day bigint default 0, figure_node bigint default 0
    );
    -- In a source: the figures of leaving slots that have been reported since they were copied.
    create table shorthop.figure_change (
        key bytea, day bigint, node bigint, changes bigint not null default 1, primary key (key, day, node)
    );

    create function shorthop.figure_slot(key bytea) returns integer language sql immutable as $$
        select (get_byte(sha256(key), 0) * 256 + get_byte(sha256(key), 1)) % 4096
    $$;

    -- Returns the first of so many link IDs, with what a node must know before it writes anywhere.
    -- The batch has links in the domains `used`, and rests on there being none in `watch`.
    create function shorthop.deal(count bigint, lowest bigint, used bigint[], watch bigint[])
    returns table (first_id bigint, map_size integer, catalog_seq bigint) language plpgsql as $$
    declare
        d shorthop.dealer;
        reserved bigint;
    begin
        perform pg_advisory_xact_lock(1936224114, 0);
        select * into d from shorthop.dealer for update;
        select id into reserved from shorthop.id_reserve;
        if d.origin is distinct from shorthop.origin() then
            -- As in shorthop.write: the reserve itself may have gone back in time.
            d.next_id := greatest(reserved + 4194304,
                least((extract(epoch from clock_timestamp()) - 1767225600) * 65536, 2 ^ 47));
            delete from shorthop.dealer;
            insert into shorthop.dealer values (d.next_id, shorthop.origin());
            d.watched := null;
        end if;
        first_id := greatest(d.next_id, lowest);
        if first_id + count > reserved then
            update shorthop.id_reserve set id = first_id + count + 1048576;
        else
            set local synchronous_commit = off;
        end if;
        if cardinality(watch) > 0 then
            d.watched := watch;
            d.watcher := first_id;
        elsif d.watched && used then
            d.watched := null;
        end if;
        update shorthop.dealer set next_id = first_id + count, watched = d.watched, watcher = d.watcher;
        select databases, (select max(seq) from shorthop.record where slot = -1)
        into map_size, catalog_seq from shorthop.head;
        return next;
    end $$;

    -- Stores a batch, and returns the first code counter of its lease.
    create function shorthop.store(
        batch_token bytea, first_id bigint, lease bigint,
        keys bytea[], slots smallint[], ids bigint[], targets bigint[], foldeds bigint[], bodies bytea[]
    ) returns bigint language plpgsql as $$
    declare
        h shorthop.head;
    begin
        select * into h from shorthop.head for update;
        if h.origin is distinct from shorthop.origin() then
            h.next_code := floor(random() * 3521614606208);
        end if;
        perform shorthop.put(h.seq, first_id, keys, slots, ids, targets, foldeds, bodies);
        h.seq := h.seq + greatest(cardinality(keys), 1);
        insert into shorthop.batch (seq, first_id, first_code, token)
        values (h.seq, first_id, h.next_code, batch_token);
        update shorthop.head set seq = h.seq, stored_seq = h.seq, token = batch_token,
            origin = shorthop.origin(), next_code = h.next_code + lease;
        return h.next_code;
    end $$;

    -- Returns the records behind a decision that the node did not know, as shorthop.write does. Rows
    -- outside the slots `own` are left over from a move.
    create function shorthop.news(
        own bytea, seen_seq bigint, held_from smallint, held_to smallint, known bigint[],
        read_keys bytea[], read_targets bigint[], read_foldeds bigint[], read_domains bytea[]
    ) returns table (verdict text, first bigint, second bigint, record bytea) language plpgsql as $$
    begin
        return query
        with was_read as (
            select r.* from shorthop.record r where r.slot = -1 and r.seq > seen_seq
            union all select r.* from shorthop.record r where r.key = any (read_keys)
            union all select r.* from shorthop.record r where r.target = any (read_targets)
            union all select r.* from shorthop.record r where r.folded = any (read_foldeds)
            union all select one.* from unnest(read_domains) prefix, lateral (
                select r.* from shorthop.record r
                where r.key > prefix and r.key < prefix || '\xff'::bytea and r.target is not null
                    and get_bit(own, greatest(r.slot, 0)) = 1
                order by r.key limit 1
            ) one
        )
        select 'news', w.id, w.seq, w.body from was_read w
        where (w.slot < 0 or get_bit(own, greatest(w.slot, 0)) = 1)
            -- A node may have passed over the receipts that a move has brought.
            and (w.seq > seen_seq or w.slot = -2 or (w.slot >= 0 and not (w.slot >= held_from and w.slot < held_to)))
            and w.seq not in (select unnest(known))
        order by w.seq limit 20000;
    end $$;

    -- Like shorthop.write, with link IDs from shorthop.deal. Besides its answers, it may return
    --   'moved', the fence; if the node has not kept to the slots of that map
    --   'late'; if the IDs are too old, or a watched domain has been used
    create function shorthop.write_part(
        batch_token bytea, journal_id bytea, seen_token bytea, map_size integer,
        dealt_id bigint, is_watching boolean, lease bigint,
        own bytea, seen_seq bigint, held_from smallint, held_to smallint, known bigint[],
        read_keys bytea[], read_targets bigint[], read_foldeds bigint[], read_domains bytea[],
        keys bytea[], slots smallint[], ids bigint[], targets bigint[], foldeds bigint[], bodies bytea[]
    ) returns table (verdict text, first bigint, second bigint, record bytea) language plpgsql as $$
    declare
        h shorthop.head;
    begin
        select * into h from shorthop.head for update;
        return query select 'stored', b.first_id, b.first_code, null::bytea
            from shorthop.batch b where b.token = batch_token;
        if found then return; end if;

        first := 0;
        second := 0;
        if h.journal is distinct from journal_id or h.databases = 0 or (seen_token is not null
            and not exists (select from shorthop.batch b where b.token = seen_token)) then
            verdict := 'rewound';
        elsif map_size < h.fence then
            verdict := 'moved';
            first := h.fence;
        elsif cardinality(keys) > 0 and dealt_id < h.id_floor then
            verdict := 'late';
        elsif is_watching then
            perform from shorthop.dealer where watched is not null and watcher = dealt_id for update;
            if not found then verdict := 'late'; end if;
        end if;
        if verdict is null then
            return query select * from shorthop.news(
                own, seen_seq, held_from, held_to, known, read_keys, read_targets, read_foldeds, read_domains);
        else
            return next;
        end if;
        if verdict is not null or found then
            set local synchronous_commit = off;
            return;
        end if;

        if cardinality(keys) > 0 or lease > 0 then
            second := shorthop.store(batch_token, dealt_id, lease, keys, slots, ids, targets, foldeds, bodies);
        end if;
        return query select 'stored', dealt_id, second, null::bytea;
    end $$;

    -- A node that knows nothing of all this learns of it here, unless its batch is stored already.
    create or replace function shorthop.write(
        batch_token bytea, seen_token bytea, seen_seq bigint, held_from smallint, held_to smallint,
        known bigint[], read_keys bytea[], read_targets bigint[], read_foldeds bigint[],
        read_domains bytea[], new_links bigint, lease bigint,
        keys bytea[], slots smallint[], ids bigint[], targets bigint[], foldeds bigint[], bodies bytea[]
    ) returns table (verdict text, first bigint, second bigint, record bytea) language plpgsql as $$
    begin
        perform from shorthop.head for update;
        return query select 'stored', b.first_id, b.first_code, null::bytea
            from shorthop.batch b where b.token = batch_token;
        if not found then
            return query select 'moved', 0::bigint, 0::bigint, null::bytea;
        end if;
    end $$;

    -- Stores records that come from another database, with their real IDs. A receipt or a ban is
    -- passed over if a later one is here.
    create function shorthop.take_over(
        batch_token bytea,
        keys bytea[], slots smallint[], ids bigint[], targets bigint[], foldeds bigint[], bodies bytea[]
    ) returns void language plpgsql as $$
    begin
        perform from shorthop.head for update;
        select array_agg(n.key order by place), array_agg(n.slot order by place), array_agg(n.id order by place),
            array_agg(n.target order by place), array_agg(n.folded order by place), array_agg(n.body order by place)
        into keys, slots, ids, targets, foldeds, bodies
        from unnest(keys, slots, ids, targets, foldeds, bodies)
            with ordinality as n (key, slot, id, target, folded, body, place)
        where n.slot >= 0 or not exists (select from shorthop.record r where r.key = n.key and r.id >= n.id offset 0);
        if keys is null then return; end if;
        perform shorthop.store(batch_token, 0, 0, keys, slots, ids, targets, foldeds, bodies);
        -- A link's notes may have come before it was deleted, and the link itself never.
        delete from shorthop.record where key = any (array(
            select note.key from unnest(keys, ids, targets) as n (key, id, target),
                unnest(array['H', 'A']::bytea[]) as topic, lateral (
                select r.key from shorthop.record r
                where r.key > topic || n.key || '\x00'::bytea and r.key < topic || n.key || '\x01'::bytea
                    and (r.id < n.id or (r.id = n.id and n.target is null)) offset 0
            ) note
            where get_byte(n.key, 0) = ascii('L')
        ));
    end $$;

    alter function shorthop.report rename to store_figures;
    create function shorthop.report(sender bigint, keys bytea[], days bigint[], bodies bytea[])
    returns bigint language sql as 'select null::bigint';

    -- Like the former shorthop.report. Returns null if the node's map is stale.
    create function shorthop.report_part(
        sender bigint, keys bytea[], days bigint[], bodies bytea[], map_size integer, lag bigint
    ) returns bigint language plpgsql as $$
    declare
        h shorthop.head;
        total bigint;
    begin
        -- A move changes the head under a lock that excludes this one.
        lock table shorthop.figure_change in row exclusive mode;
        select * into h from shorthop.head;
        if map_size < h.fence then return null; end if;
        total := shorthop.store_figures(sender, keys, days, bodies);
        update shorthop.node set lag_millis = lag where id = sender;
        if h.leaving is not null then
            insert into shorthop.figure_change as c (key, day, node)
            select distinct n.key, n.day, sender from unnest(keys, days) n (key, day)
            where get_bit(h.leaving, shorthop.figure_slot(n.key)) = 1
            on conflict (key, day, node) do update set changes = c.changes + 1;
        end if;
        return total;
    end $$;

    for node_role in
        select grantee from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        where oid = 'shorthop.head'::regclass and privilege_type = 'UPDATE' and grantee <> 0
    loop
        execute format('grant select, insert, update, delete on shorthop.member, shorthop.dealer,
            shorthop.id_reserve, shorthop.figure_change to %s', node_role);
    end loop;
end $divide$
