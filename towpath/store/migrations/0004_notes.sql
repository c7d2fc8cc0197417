-- Log lines that belong to no effect: what an agent program says as it works, and a provider's failures.
create table notes (
    run text not null,
    attempt text not null,
    turn integer not null,
    kind text not null,
    body bytea not null,
    seq bigint not null default nextval('facts'),
    at timestamptz not null default now(),
    primary key (run, seq)
);
