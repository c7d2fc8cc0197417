-- Each decision on a run's deliveries, with how they stood after it. The latest row is how they stand.
create table decisions (
    run text not null,
    request text not null,
    fingerprint text not null,
    body bytea not null,
    seq bigint not null default nextval('facts'),
    primary key (run, request)
);

-- A run whose base is another's delivery.
create table stacks (
    run text primary key,
    beneath text not null
);
create index on stacks (beneath);
