-- An index serves `find` for one table and one set of fields. It covers the keys up to `filled_to`, or all if that is null.

CREATE TABLE record_indexes (
    project TEXT NOT NULL,
    tbl TEXT NOT NULL,
    id TEXT NOT NULL,
    fields BLOB NOT NULL,
    secret BLOB,
    filled_to TEXT,
    PRIMARY KEY (project, tbl, id)
) WITHOUT ROWID;

CREATE TABLE record_tokens (
    index_id TEXT NOT NULL,
    key TEXT NOT NULL,
    token BLOB NOT NULL,
    PRIMARY KEY (index_id, key)
) WITHOUT ROWID;
CREATE INDEX record_tokens_by_token ON record_tokens (token);

-- An older process that is still running would write past the indexes. This stops it with an error instead.
ALTER TABLE records RENAME COLUMN data TO content;
