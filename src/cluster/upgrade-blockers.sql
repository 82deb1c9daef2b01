-- Returns a row for each reason why the database cannot move to format $1 now: its text, and whether
-- it is an old node that has just been heard from.
with recent (since) as (
    select now() - interval '20 seconds'
), other_session as (
    -- Each session of a program from format 2 on holds an advisory lock that names its format.
    select * from pg_stat_activity a
    where a.datname = current_database() and not exists (
        select from pg_locks l where l.pid = a.pid and l.locktype = 'advisory'
            and l.classid = 1936224114 and l.objsubid = 2 and l.objid::bigint >= $1::integer
    )
), blocker (reason, is_running_node) as (
    -- Every node reports at least every 5 s, whatever its role. A newer one also writes its format,
    -- with the same time, under the complement of its ID. After an outage or a failover, old nodes
    -- have had no chance to report, so their silence counts only from this session's start.
    select 'the old node ' || n.id || ' last reported at ' || n.at, n.at > since
    from shorthop.node n, recent, pg_stat_activity own
    where n.id >= 0 and own.pid = pg_backend_pid() and greatest(n.at, own.backend_start) > since
        and not exists (
            select from shorthop.node f where f.id = ~n.id and f.at = n.at and f.sends >= $1::integer
        )
    union all
    -- An old node first reports 5 s after it starts. Until then, only its statements show it.
    select 'an old node is connected as process ' || s.pid, true from other_session s, recent
    where s.query ~ 'from shorthop\.(head h left join|write\()' and s.state_change > since
    union all
    -- The move would wait for a reader such as pg_dump, and every poll would wait behind the move.
    select 'process ' || s.pid || ' (' || s.application_name || ') is reading shorthop.record', false
    from other_session s join pg_locks l using (pid)
    where l.relation = 'shorthop.record'::regclass and l.mode = 'AccessShareLock'
)
select * from blocker where (select number from shorthop.version) < $1::integer
