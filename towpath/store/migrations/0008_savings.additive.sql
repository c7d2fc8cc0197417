-- What the prompt cache saved on each call, in dollars, and why it was missed if it was.
create table savings (
    start uuid primary key references starts on delete cascade,
    saved double precision not null,
    miss text
);
alter table totals add saved numeric not null default 0, add misses bigint not null default 0, add miss text;

create function total_saving() returns trigger language plpgsql as $$
begin
    update totals t set saved = t.saved + new.saved::numeric, misses = misses + (new.miss is not null)::int,
        miss = coalesce(new.miss, t.miss)
    from starts s where s.id = new.start and t.run = s.run;
    return null;
end $$;
create trigger total after insert on savings for each row execute function total_saving();

create or replace view calls as
select s.at, s.run, m.tenant, m.pipeline, m.labels, s.model, u.input, u.output, u.cache_read, u.cache_write, u.cost,
    v.saved, v.miss
from starts s join marks m on m.run = s.run left join usage u on u.start = s.id left join savings v on v.start = s.id
where s.model is not null;
alter table past_calls add saved double precision, add miss text;
