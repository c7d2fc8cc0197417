-- The one Temporal namespace whose runs this database holds.
create table owner (
    only_row boolean primary key default true check (only_row),
    namespace text not null,
    namespace_id text not null
);

-- The task queue of the worker process that made a start, so that a retry can be sent to it.
create table starters (
    start uuid primary key,
    run text not null,
    queue text not null
);
create index on starters (run);

-- Activities that asked for a turn at something, such as a branch. Temporal says whether each still wants it.
create table turns (
    subject text not null,
    run text not null,
    workflow text not null,
    execution text not null,
    activity text not null,
    seq bigint not null default nextval('facts'),
    primary key (subject, execution, activity)
);

-- Runs whose rows `gc` has deleted, and whose histories and files it has still to delete.
create table removals (
    run text primary key,
    at timestamptz not null default now()
);

-- Finds a run's latest caps.
create index journal_resumes on journal (run, seq) where substring(body for 17) = '{"kind":"resumed"'::bytea;

-- The signed form of a commit. Signing twice gives two commits, so the first that is stored is the one.
create table signatures (
    run text not null,
    commit text not null,
    body bytea not null,
    primary key (run, commit)
);

-- The hosts that a base commit's own setup used. `setup` is a hash of that commit and the setup's commands.
create table setup_hosts (
    setup text primary key,
    hosts text[] not null
);

-- A decision that finds a pull request merged or closed is an event.
alter table decisions add column at timestamptz not null default now();

-- Where an imported family's repository is on this installation, and the git filters that its operator allows.
create table imports (
    family text primary key,
    body bytea not null,
    at timestamptz not null default now()
);

-- Where a rerun first went otherwise than its recording. Its branches run side by side, and the first write wins.
create table divergences (
    run text primary key,
    body bytea not null
);
