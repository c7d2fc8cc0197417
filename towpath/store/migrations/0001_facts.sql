-- Every row is an immutable fact. Bodies are bytea because jsonb reorders keys and text refuses NUL.

create sequence facts;

create table runs (
    id text primary key,
    family text not null,
    parent text,
    execution text not null,
    arguments bytea not null,
    head text not null,
    at timestamptz not null default now()
);
create index on runs (parent);

create table journal (
    hash text primary key,
    previous text,
    run text not null,
    body bytea not null,
    seq bigint not null default nextval('facts'),
    at timestamptz not null default now()
);
create index on journal (run, seq);

create table blobs (
    hash text not null,
    family text not null,
    body bytea not null,
    primary key (hash, family)
);

create table messages (
    hash text not null,
    family text not null,
    previous text,
    body bytea not null,
    primary key (hash, family)
);

create table snapshots (
    commit text not null,
    family text not null,
    parent text,
    pack bytea not null,
    primary key (commit, family)
);
alter table snapshots alter pack set storage external;

create table patches (
    commit text not null,
    run text not null,
    final boolean not null,
    body bytea not null,
    primary key (commit, run, final)
);

create table effects (
    key text primary key,
    previous text not null,
    run text not null,
    attempt text not null,
    turn integer,
    messages text[] not null,
    seconds double precision not null,
    body bytea not null,
    seq bigint not null default nextval('facts'),
    at timestamptz not null default now()
);
create index on effects (run, seq) include (seconds);
create index on effects (previous) where previous <> '';

-- A model call or a command that began. With no effect under its key, it was interrupted.
create table starts (
    id uuid primary key,
    key text not null,
    run text not null,
    round text not null,
    model text,
    reserved_cost double precision not null default 0,
    reserved_tokens bigint not null default 0,
    at timestamptz not null default now()
);
create index on starts (key);
create index on starts (run);

-- How a physical model call ended. Null is unknown.
create table usage (
    start uuid primary key,
    input bigint,
    output bigint,
    cache_read bigint,
    cache_write bigint,
    cost double precision,
    failure text
);

create table receipts (
    run text not null,
    repo text not null,
    body bytea not null,
    at timestamptz not null default now(),
    primary key (run, repo)
);
