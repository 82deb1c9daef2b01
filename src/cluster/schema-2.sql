-- Moves the database from schema 1 to schema 2, which may hold records of format 2. It is one
-- statement, and does nothing if the move has been made.
--
-- A program of format 1 checks the schema's version only when it connects. So shorthop.record
-- becomes a view that fails in its sessions, which stops the polls, look-ups and writes of a node
-- that is still connected. Newer programs run the same statements on both schemas.
do $upgrade$
declare
    privilege record;
begin
    perform from shorthop.version where number = 1 for update;
    if not found then return; end if;

    -- Polls queue behind the rename's lock, so the wait is short. It is just longer than the default
    -- deadlock_timeout, after which an autovacuum gives way.
    set local lock_timeout = '1500ms';
    alter table shorthop.record rename to stored_record;

    create function shorthop.check_format() returns boolean language plpgsql stable as $$
    begin
        if coalesce(nullif(current_setting('shorthop.format', true), '')::integer, 1) < 2 then
            raise 'its schema has version 2, from a newer shorthop (upgrade this one)'
                using hint = 'Other clients can read shorthop.stored_record.';
        end if;
        return true;
    end $$;
    create view shorthop.record as
        select * from shorthop.stored_record where shorthop.check_format();

    -- A link's history and reports go with it, in the same transaction.
    create function shorthop.erase_notes() returns trigger language plpgsql as $$
    begin
        delete from shorthop.stored_record where id = old.id
            and key > 'H'::bytea || old.key || '\x00'::bytea and key < 'H'::bytea || old.key || '\x01'::bytea;
        delete from shorthop.stored_record where id = old.id
            and key > 'A'::bytea || old.key || '\x00'::bytea and key < 'A'::bytea || old.key || '\x01'::bytea;
        return null;
    end $$;
    create trigger erase_notes after update on shorthop.stored_record for each row
        when (old.target is not null and (new.target is null or new.id <> old.id))
        execute function shorthop.erase_notes();

    -- Nodes may use different roles, so the view gets the table's owner and privileges.
    execute format('alter view shorthop.record owner to %s',
        (select relowner::regrole from pg_class where oid = 'shorthop.stored_record'::regclass));
    for privilege in
        select privilege_type, coalesce(nullif(grantee, 0)::regrole::text, 'public') as grantee
        from pg_class, aclexplode(relacl) where oid = 'shorthop.stored_record'::regclass
    loop
        execute format('grant %s on shorthop.record to %s', privilege.privilege_type, privilege.grantee);
    end loop;

    update shorthop.version set number = 2;
end $upgrade$
