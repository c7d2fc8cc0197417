create table profiles (
    project text not null,
    version text not null,
    status text not null,
    body bytea not null,
    at timestamptz not null default now(),
    primary key (project, version, status)
);

create table plans (
    id text primary key,
    project text not null,
    parent text,
    body bytea not null
);
