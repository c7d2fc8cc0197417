-- Workers may be writing. A row that came between a table's first filling and its trigger would be missed.
lock table journal, starts, usage in share row exclusive mode;

-- What a run's spend is totalled by. Imported runs have no row, because another installation paid for them.
create table marks (
    run text primary key,
    tenant text,
    pipeline text not null,
    labels jsonb not null
);
create index on marks (tenant) where tenant is not null;

create function mark(entry journal) returns void language sql as $$
    insert into marks
    select runs.id, coalesce(said #> '{origin,marks}', said -> 'marks') ->> 'tenant',
        coalesce(said #>> '{origin,pipeline}', first #>> '{origin,pipeline}', ''),
        coalesce(said #> '{origin,marks,labels}', said #> '{marks,labels}', '{}')
    from runs,
        -- jsonb refuses NUL.
        cast(replace(convert_from(entry.body, 'utf8'), '\u0000', '\u0020') as jsonb) said,
        cast((
            select replace(convert_from(body, 'utf8'), '\u0000', '\u0020') from journal
            where run = runs.family order by seq limit 1
        ) as jsonb) first
    where runs.id = entry.run and runs.execution <> 'imported'
    on conflict (run) do update set tenant = excluded.tenant, pipeline = excluded.pipeline, labels = excluded.labels
$$;

select mark(journal) from journal
where substring(body for 16) in ('{"kind":"admitte', '{"kind":"forked"') order by seq;

create function mark_new() returns trigger language plpgsql as $$
begin
    perform mark(new);
    return null;
end $$;
create trigger mark after insert on journal for each row
when (substring(new.body for 16) in ('{"kind":"admitte', '{"kind":"forked"')) execute function mark_new();

create index on starts (at) where model is not null;

-- Every model call of the runs that are still stored.
create view calls as
select s.at, s.run, m.tenant, m.pipeline, m.labels, s.model, u.input, u.output, u.cache_read, u.cache_write, u.cost
from starts s join marks m on m.run = s.run left join usage u on u.start = s.id
where s.model is not null;

-- The calls of the runs that `gc` has removed.
create table past_calls as select * from calls with no data;
create index on past_calls (at);

-- Each change to a tenant's caps. The latest holds.
create table tenant_caps (
    tenant text not null,
    request_id text not null,
    fingerprint text not null,
    max_cost numeric,
    per text not null,
    max_runs integer,
    seq bigint not null default nextval('facts'),
    at timestamptz not null default now(),
    primary key (tenant, request_id)
);

-- What counts against a tenant's cap, by the UTC day on which a call began. Triggers keep it, as they do `totals`.
create table tenant_days (
    tenant text not null,
    day date not null,
    charged numeric not null,
    primary key (tenant, day)
) with (fillfactor = 50);

insert into tenant_days
select tenant, (s.at at time zone 'utc')::date, sum(coalesce(u.cost, s.reserved_cost)::numeric)
from starts s join marks m on m.run = s.run left join usage u on u.start = s.id
where tenant is not null and s.model is not null group by 1, 2;

create function charge_tenant(call starts, amount numeric) returns void language plpgsql as $$
begin
    insert into tenant_days as d
    select tenant, (call.at at time zone 'utc')::date, amount from marks where run = call.run and tenant is not null
    on conflict (tenant, day) do update set charged = d.charged + excluded.charged;
end $$;

create function total_tenant_start() returns trigger language plpgsql as $$
begin
    perform charge_tenant(new, new.reserved_cost::numeric);
    return null;
end $$;
create trigger total_tenant after insert on starts for each row when (new.model is not null)
execute function total_tenant_start();

create function total_tenant_usage() returns trigger language plpgsql as $$
begin
    perform charge_tenant(s, new.cost::numeric - s.reserved_cost::numeric) from starts s where s.id = new.start;
    return null;
end $$;
create trigger total_tenant after insert on usage for each row when (new.cost is not null)
execute function total_tenant_usage();

-- A tenant's caps, and what it has used of its period. A tenant that has never had a cap gives no row.
create function tenant_standing(name text, out max_cost numeric, out per text, out max_runs integer, out charged numeric)
returns setof record language sql as $$
    select max_cost, per, max_runs, (
        select coalesce(sum(charged), 0) from tenant_days
        where tenant = name and day >= date_trunc(per, now() at time zone 'utc')::date
    ) from tenant_caps where tenant = name order by seq desc limit 1
$$;

-- The runs of a tenant that are at work or ask to be, in the order in which they asked.
create table places (
    run text primary key,
    tenant text not null,
    seq bigint not null default nextval('facts')
);
create index on places (tenant, seq);

-- Until when a provider has asked not to be called with a key. `key` is a hash.
create table slowdowns (
    key text primary key,
    until timestamptz not null
);

-- Records the start of a model call, and gives no row. If the call may not start, one row says why: the seconds for
-- which its key must rest, or the dollars that its tenant has left, or the run's totals.
create function reserve_call(
    wanted starts, is_priced boolean, paying_key text, cost_room float8, token_room int8, time_cap float8
) returns table (rest float8, tenant_room numeric, cost numeric, tokens bigint, seconds float8)
language plpgsql as $$
declare owner text;
begin
    perform pg_advisory_xact_lock(hashtextextended(wanted.run, 0));
    if exists (select from starts where id = wanted.id) then
        return;
    end if;
    select extract(epoch from until - now()) into rest from slowdowns where key = paying_key and until > now();
    select tenant into owner from marks where run = wanted.run;
    if rest is null and owner is not null then
        perform pg_advisory_xact_lock(hashtextextended(owner, 2));
        select max_cost - charged into tenant_room from tenant_standing(owner)
        where max_cost - charged < wanted.reserved_cost::numeric or (max_cost is not null and not is_priced);
    end if;
    if rest is not null or tenant_room is not null then
        return next;
    else
        return query select null::float8, null::numeric, t.charged_cost, t.charged_tokens, t.seconds
        from reserve(wanted, cost_room, token_room, time_cap) t;
    end if;
end $$;
