-- What closed an incident: redriven, recovered, rolled_back, cancelled or dismissed. Earlier formats did not record it.
ALTER TABLE incidents ADD COLUMN resolution TEXT;

-- The fingerprint of the key that the store's data is encrypted with.
CREATE TABLE key_fingerprints (fingerprint BLOB PRIMARY KEY);

-- Development runs have incident groups of their own, whose ids begin with `dev`.
UPDATE incidents SET grp = 'dev' || substr(grp, 1, 9)
    WHERE closed_at IS NULL AND EXISTS (SELECT 1 FROM runs WHERE runs.id = incidents.run AND is_dev = 1);

-- The channels that were told of an open group.
CREATE TABLE notices (
    project TEXT NOT NULL,
    grp TEXT NOT NULL,
    channel TEXT NOT NULL,
    PRIMARY KEY (project, grp, channel)
) WITHOUT ROWID;

-- Outbox messages that were given up, until their incident is redriven or dismissed.
CREATE TABLE lost_messages (
    incident TEXT NOT NULL,
    topic TEXT NOT NULL,
    id TEXT NOT NULL,
    project TEXT NOT NULL,
    channel TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (incident, topic)
);
CREATE INDEX lost_messages_in_order ON lost_messages (incident, id);

-- The latest time that a project's writers have seen. It shows when the clock has been set back.
CREATE TABLE clocks (
    project TEXT PRIMARY KEY,
    latest REAL NOT NULL
);

-- Due work that the watchdog found waiting: what it looked like, and since when it has.
CREATE TABLE stalls (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    position TEXT NOT NULL,
    since REAL NOT NULL,
    PRIMARY KEY (project, name)
) WITHOUT ROWID;

-- Every version of a project that has been its newest release. A server that starts on one of them is no new release.
CREATE TABLE releases (
    project TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (project, version)
) WITHOUT ROWID;
INSERT INTO releases SELECT project, version FROM projects;

-- Who last took the right to do something that one process at a time may do, such as renewing an OAuth token.
CREATE TABLE leases (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    holder TEXT NOT NULL,
    PRIMARY KEY (project, name)
) WITHOUT ROWID;

-- Runs that wait for something other than a time, by which a process knows that their family has not ended.
CREATE INDEX runs_resting_in_family ON runs (family) WHERE ended_at IS NULL AND owner IS NULL AND wake_at IS NULL;

-- The projects of a restored store whose work is not held yet.
CREATE TABLE restores (project TEXT PRIMARY KEY);

-- What a restored store holds until a person lets it go on: incidents and schedules, runs, and outbox messages.
CREATE TABLE holds (
    project TEXT NOT NULL,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (project, kind, id)
) WITHOUT ROWID;

CREATE TABLE held_runs (
    run TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    stage INTEGER NOT NULL,
    wake_at REAL,
    wakes INTEGER NOT NULL
);
CREATE INDEX held_runs_by_workflow ON held_runs (project, workflow, run);

CREATE TABLE held_letters (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    channel TEXT NOT NULL,
    body BLOB NOT NULL
);

-- Attempts that timed out and still run in a thread of `owner`, by idempotency key. Nobody waits for one after `until`.
CREATE TABLE threads (
    key TEXT NOT NULL,
    id TEXT NOT NULL,
    owner TEXT NOT NULL,
    until REAL NOT NULL,
    PRIMARY KEY (key, id)
) WITHOUT ROWID;

-- Format 3 gave encrypted records other tokens, so an index that has any is emptied. The next `find` fills it again.
DELETE FROM record_tokens WHERE index_id IN (SELECT id FROM record_indexes WHERE secret IS NOT NULL);
UPDATE record_indexes SET filled_to = '' WHERE secret IS NOT NULL;

-- An older process that is still running stops at this with an error.
ALTER TABLE runs RENAME COLUMN family TO root_run;
