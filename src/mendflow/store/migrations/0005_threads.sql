
-- Attempts that timed out and still run in a thread of `owner`, by idempotency key. Nobody waits for one after `until`.
CREATE TABLE threads (
    key TEXT NOT NULL,
    id TEXT NOT NULL,
    owner TEXT NOT NULL,
    until REAL NOT NULL,
    PRIMARY KEY (key, id)
) WITHOUT ROWID;
