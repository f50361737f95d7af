-- Bulk redrives that outlast their process. `options` are sealed.
CREATE TABLE bulk_redrives (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    actor TEXT NOT NULL,
    options BLOB NOT NULL,
    rate REAL,
    keep_going INTEGER NOT NULL,
    largest INTEGER,
    started_at REAL NOT NULL,
    grp TEXT,
    start_key TEXT,
    state TEXT NOT NULL,
    stopped_by TEXT,
    stopped_at REAL,
    reason TEXT
);
CREATE INDEX bulk_redrives_by_state ON bulk_redrives (project, state);

-- Their incidents. `was` is the incident's run when the bulk redrive began, and `run` is the new one.
CREATE TABLE bulk_items (
    bulk TEXT NOT NULL,
    incident TEXT NOT NULL,
    was TEXT,
    outcome TEXT NOT NULL,
    run TEXT,
    reason TEXT,
    PRIMARY KEY (bulk, incident)
) WITHOUT ROWID;
CREATE INDEX bulk_items_by_outcome ON bulk_items (bulk, outcome, incident);

-- Who has taken a group of open incidents, its note and its mute. A timer holds the end of the mute.
CREATE TABLE triage (
    project TEXT NOT NULL,
    grp TEXT NOT NULL,
    taken_by TEXT,
    taken_at REAL,
    note BLOB,
    noted_by TEXT,
    noted_at REAL,
    muted_by TEXT,
    muted_failures INTEGER NOT NULL,
    PRIMARY KEY (project, grp)
) WITHOUT ROWID;

-- The workflows that applications have given to their engines, so that other processes can queue runs of them.
CREATE TABLE given_workflows (
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (project, workflow)
) WITHOUT ROWID;

-- Each time that a workflow got another version. For earlier changes, a version's first run has to stand in.
CREATE TABLE definition_changes (
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    at REAL NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (project, workflow, at, version)
) WITHOUT ROWID;
INSERT INTO definition_changes
    SELECT project, workflow, min(started_at), version FROM runs WHERE is_dev = 0 GROUP BY project, workflow, version;

-- Every webhook and Nexus operation that a workflow has had, and its earlier ids. A start's key follows both.
CREATE TABLE addresses (
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (project, workflow, address)
) WITHOUT ROWID;
CREATE TABLE renames (
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    former TEXT NOT NULL,
    version TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (project, workflow, former, at)
) WITHOUT ROWID;

ALTER TABLE runs ADD COLUMN started_by TEXT;
