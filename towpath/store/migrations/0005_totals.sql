alter table starts add attempt text not null default '';
create index on blobs (family);
create index on messages (family);
create index on snapshots (family);
create index on patches (run);
create index on runs (family);
drop index effects_previous_idx;

-- The sums of a run's starts, usage and effects, kept by triggers so that a turn costs the same in a long run.
create table totals (
    run text primary key,
    calls bigint not null default 0,
    priced bigint not null default 0,
    cost numeric not null default 0,
    input bigint not null default 0,
    output bigint not null default 0,
    cache_read bigint not null default 0,
    cache_write bigint not null default 0,
    -- A call whose cost or tokens are unknown counts at what was reserved for it.
    charged_cost numeric not null default 0,
    charged_tokens bigint not null default 0,
    seconds double precision not null default 0
) with (fillfactor = 50);

insert into totals
select r.id, count(s.id), count(u.cost), coalesce(sum(u.cost), 0), coalesce(sum(u.input), 0),
    coalesce(sum(u.output), 0), coalesce(sum(u.cache_read), 0), coalesce(sum(u.cache_write), 0),
    coalesce(sum(coalesce(u.cost, s.reserved_cost)), 0),
    coalesce(sum(coalesce(u.input + u.output + u.cache_read + u.cache_write, s.reserved_tokens)), 0),
    (select coalesce(sum(seconds), 0) from effects where run = r.id)
from runs r left join starts s on s.run = r.id and s.model is not null left join usage u on u.start = s.id
group by r.id;

create function total_start() returns trigger language plpgsql as $$
begin
    insert into totals as t (run, calls, charged_cost, charged_tokens)
    values (new.run, 1, new.reserved_cost, new.reserved_tokens)
    on conflict (run) do update set calls = t.calls + 1, charged_cost = t.charged_cost + excluded.charged_cost,
        charged_tokens = t.charged_tokens + excluded.charged_tokens;
    return null;
end $$;
create trigger total after insert on starts for each row when (new.model is not null) execute function total_start();

create function total_usage() returns trigger language plpgsql as $$
begin
    update totals t set priced = priced + (new.cost is not null)::int, cost = t.cost + coalesce(new.cost, 0)::numeric,
        input = t.input + coalesce(new.input, 0), output = t.output + coalesce(new.output, 0),
        cache_read = t.cache_read + coalesce(new.cache_read, 0),
        cache_write = t.cache_write + coalesce(new.cache_write, 0),
        charged_cost = charged_cost + coalesce(new.cost::numeric - s.reserved_cost::numeric, 0),
        charged_tokens = charged_tokens
            + coalesce(new.input + new.output + new.cache_read + new.cache_write - s.reserved_tokens, 0)
    from starts s where s.id = new.start and t.run = s.run;
    return null;
end $$;
create trigger total after insert on usage for each row execute function total_usage();

create function total_effect() returns trigger language plpgsql as $$
begin
    insert into totals as t (run, seconds) values (new.run, new.seconds)
    on conflict (run) do update set seconds = t.seconds + excluded.seconds;
    return null;
end $$;
create trigger total after insert on effects for each row execute function total_effect();

-- Records a start unless the run's totals are past the given room. Then it gives those, and otherwise no row.
create function reserve(wanted starts, cost_room float8, token_room int8, time_cap float8)
returns setof totals language plpgsql as $$
declare spent totals;
begin
    perform pg_advisory_xact_lock(hashtextextended(wanted.run, 0));
    select * into spent from totals where run = wanted.run;
    if (coalesce(spent.charged_cost, 0) > cost_room or coalesce(spent.charged_tokens, 0) > token_room
        or spent.seconds >= time_cap) and not exists (select from starts where id = wanted.id) then
        return next spent;
    else
        insert into starts select wanted.* on conflict do nothing;
    end if;
end $$;

-- Commits facts, and an effect if there is one. Gives the stored effect, and the run's latest journal row.
create function record(
    new_blobs blobs[], new_messages messages[], new_snapshots snapshots[], bill usage, effect effects,
    out stored bytea, out mark bigint
) language plpgsql as $$
begin
    perform pg_advisory_xact_lock(hashtextextended(effect.run, 0));
    if cardinality(new_blobs) > 0 then
        insert into blobs select * from unnest(new_blobs) order by hash on conflict do nothing;
    end if;
    if cardinality(new_messages) > 0 then
        insert into messages select * from unnest(new_messages) on conflict do nothing;
    end if;
    if cardinality(new_snapshots) > 0 then
        insert into snapshots select * from unnest(new_snapshots) on conflict do nothing;
    end if;
    if bill.start is not null then
        insert into usage select bill.* on conflict do nothing;
    end if;
    if effect.key is not null then
        effect.seq := nextval('facts');
        effect.at := clock_timestamp();
        insert into effects select effect.* on conflict do nothing;
        select body into stored from effects where key = effect.key;
        select max(seq) into mark from journal where run = effect.run;
    end if;
end $$;

-- Where a chain stood each time it began, paused, went on or ended, for when Temporal has dropped it.
create table chains (
    id text not null,
    key text not null,
    body bytea not null,
    seq bigint not null default nextval('facts'),
    at timestamptz not null default now(),
    primary key (id, key)
);

-- A rendered page on its way to a client.
create table reports (
    id text primary key,
    body bytea not null,
    at timestamptz not null default now()
);
alter table reports alter body set storage external;
