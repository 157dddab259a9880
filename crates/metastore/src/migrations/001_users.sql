
CREATE TABLE users (
    key           TEXT PRIMARY KEY,
    name          TEXT NOT NULL,
    role          TEXT NOT NULL,
    -- Argon2, in PHC form. NULL until a password is set.
    password_hash TEXT,
    python        INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO users VALUES ('owner', 'owner', 'administrator', NULL, false);

CREATE TABLE tokens (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    -- SHA-256 of the token, which is not kept.
    hash       BLOB NOT NULL UNIQUE,
    user_key   TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    purpose    TEXT NOT NULL,
    name       TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) STRICT;

CREATE TABLE past_queries (
    id       INTEGER PRIMARY KEY,
    user_key TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    record   TEXT NOT NULL
) STRICT;

CREATE INDEX past_queries_by_user ON past_queries (user_key, id);
