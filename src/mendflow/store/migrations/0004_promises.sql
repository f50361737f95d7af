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

-- The next tables take over from `counters`, where a row's name was a kind and then a subject: `strikes orders`.

-- The number of queued runs is the sum over a project's shards. One shard alone may be negative.
CREATE TABLE queued_counts (
    project TEXT NOT NULL,
    shard INTEGER NOT NULL,
    runs INTEGER NOT NULL,
    PRIMARY KEY (project, shard)
) WITHOUT ROWID;
INSERT INTO queued_counts
    SELECT project, 0, CAST(value AS INTEGER) FROM counters WHERE name = 'queued';

-- What a month's attempts have cost is the sum over its shards.
CREATE TABLE monthly_costs (
    project TEXT NOT NULL,
    month TEXT NOT NULL,
    shard INTEGER NOT NULL,
    cost REAL NOT NULL,
    PRIMARY KEY (project, month, shard)
) WITHOUT ROWID;
INSERT INTO monthly_costs
    SELECT project, substr(name, 6), 0, value FROM counters WHERE name LIKE 'cost %';

-- For `limits.start_rate`: when the turns of all starts so far are used up.
CREATE TABLE start_rates (
    project TEXT NOT NULL,
    used_until REAL NOT NULL,
    PRIMARY KEY (project)
) WITHOUT ROWID;
INSERT INTO start_rates
    SELECT project, value FROM counters WHERE name = 'rate of starts';

-- For a host's `rate`: when its next turn is free, and when the next place in the line for a turn is.
CREATE TABLE host_rates (
    project TEXT NOT NULL,
    host TEXT NOT NULL,
    used_until REAL NOT NULL,
    line_until REAL NOT NULL,
    PRIMARY KEY (project, host)
) WITHOUT ROWID;
INSERT INTO host_rates
    SELECT project, substr(name, 6),
        max(CASE WHEN name LIKE 'rate %' THEN value ELSE 0 END), max(CASE WHEN name LIKE 'line %' THEN value ELSE 0 END)
    FROM counters WHERE (name LIKE 'rate %' OR name LIKE 'line %') AND name != 'rate of starts'
    GROUP BY project, substr(name, 6);

-- When each run in a host's line may ask for a turn again. In `place HOST RUN`, `head` is all but the run.
CREATE TABLE host_places (
    project TEXT NOT NULL,
    host TEXT NOT NULL,
    run TEXT NOT NULL,
    ask_at REAL NOT NULL,
    PRIMARY KEY (project, host, run)
) WITHOUT ROWID;
INSERT INTO host_places
    SELECT project, rtrim(substr(head, 7)), substr(name, length(head) + 1), value
    FROM (SELECT *, rtrim(name, replace(name, ' ', '')) AS head FROM counters WHERE name LIKE 'place %') AS places;

-- For `pause_after_failures`: a workflow's failures in a row.
CREATE TABLE failure_streaks (
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    failures INTEGER NOT NULL,
    PRIMARY KEY (project, workflow)
) WITHOUT ROWID;
INSERT INTO failure_streaks
    SELECT project, substr(name, 9), CAST(value AS INTEGER) FROM counters WHERE name LIKE 'strikes %';

-- For `expect_success_every`: when a workflow last succeeded, or was first watched.
CREATE TABLE last_successes (
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (project, workflow)
) WITHOUT ROWID;
INSERT INTO last_successes
    SELECT project, substr(name, 9), value FROM counters WHERE name LIKE 'success %';

-- The failures in a row that a notification rule has seen. As in `tallies`, a name is a rule and a workflow.
CREATE TABLE rule_streaks (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    failures INTEGER NOT NULL,
    PRIMARY KEY (project, name)
) WITHOUT ROWID;
INSERT INTO rule_streaks
    SELECT project, substr(name, 8), CAST(value AS INTEGER) FROM counters WHERE name LIKE 'streak %';

-- When a notification rule last notified.
CREATE TABLE rule_cooldowns (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    notified_at REAL NOT NULL,
    PRIMARY KEY (project, name)
) WITHOUT ROWID;
INSERT INTO rule_cooldowns
    SELECT project, substr(name, 6), value FROM counters WHERE name LIKE 'told %';

-- How many incidents a group has had since it opened.
CREATE TABLE group_sizes (
    project TEXT NOT NULL,
    grp TEXT NOT NULL,
    incidents INTEGER NOT NULL,
    PRIMARY KEY (project, grp)
) WITHOUT ROWID;
INSERT INTO group_sizes
    SELECT project, substr(name, 7), CAST(value AS INTEGER) FROM counters WHERE name LIKE 'group %';

-- The messages from other projects' outboxes that a project has acted on.
CREATE TABLE outbox_receipts (
    project TEXT NOT NULL,
    id TEXT NOT NULL,
    received_at REAL NOT NULL,
    PRIMARY KEY (project, id)
) WITHOUT ROWID;
INSERT INTO outbox_receipts
    SELECT project, substr(name, 7), value FROM counters WHERE name LIKE 'heard %';

-- When a health check last wrote to the store. Nothing reads it.
CREATE TABLE health_probes (
    project TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (project)
) WITHOUT ROWID;

DROP TABLE counters;

-- An older process that is still running stops at this with an error.
ALTER TABLE runs RENAME COLUMN family TO root_run;

-- The W3C trace context of whoever started a run, as JSON.
ALTER TABLE runs ADD COLUMN trace TEXT;

-- The clock's last step back, and where each schedule goes on if that step is undone.
ALTER TABLE clocks ADD COLUMN set_back_from REAL NOT NULL DEFAULT 0;
ALTER TABLE clocks ADD COLUMN set_back_to REAL NOT NULL DEFAULT 0;
ALTER TABLE schedules ADD COLUMN resume_at REAL NOT NULL DEFAULT 0;

-- Starts that an application wrote in its own transaction. `start` is the run to be and its input, as hexadecimal text.
CREATE TABLE pending_starts (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    key TEXT,
    start TEXT NOT NULL
);
CREATE UNIQUE INDEX pending_starts_by_key ON pending_starts (project, workflow, key);

-- The Python functions that each process which takes runs has, separated by spaces. Others leave such runs to it.
CREATE TABLE offered_actions (
    project TEXT NOT NULL,
    owner TEXT NOT NULL,
    actions TEXT NOT NULL,
    PRIMARY KEY (project, owner)
);

-- Concurrency by key. `line` is a hash of the workflow and the key, and `concurrency_key` is the key as it is shown.
-- `queries/turns.py` has the values of `turn`.
ALTER TABLE runs ADD COLUMN line TEXT;
ALTER TABLE runs ADD COLUMN concurrency_key TEXT;
ALTER TABLE runs ADD COLUMN turn INTEGER;
ALTER TABLE runs ADD COLUMN turn_order INTEGER;
CREATE INDEX runs_in_line ON runs (line, project, turn, turn_order) WHERE turn IS NOT NULL;
CREATE INDEX runs_holding_lines ON runs (turn) WHERE turn >= 6;

-- A fingerprint of the key and the limit by which a workflow's runs were sorted into lines.
CREATE TABLE line_rules (
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    rule TEXT NOT NULL,
    PRIMARY KEY (project, workflow)
) WITHOUT ROWID;

-- Debounce. `burst` is a hash of the workflow and the key, and `starts` counts the starts that the run stands for.
ALTER TABLE runs ADD COLUMN burst TEXT;
ALTER TABLE runs ADD COLUMN debounce_key TEXT;
ALTER TABLE runs ADD COLUMN starts INTEGER NOT NULL DEFAULT 1;
CREATE INDEX runs_by_burst ON runs (burst, project, stage) WHERE burst IS NOT NULL;

-- The idempotency keys of the starts that joined another start's run.
CREATE TABLE joined_keys (
    project TEXT NOT NULL,
    workflow TEXT NOT NULL,
    key TEXT NOT NULL,
    run TEXT NOT NULL,
    PRIMARY KEY (project, workflow, key)
) WITHOUT ROWID;
CREATE INDEX joined_keys_by_run ON joined_keys (run);

-- A run's labels are sealed like its input. An incident's are JSON, and hold only what anybody may see.
ALTER TABLE runs ADD COLUMN labels BLOB;
ALTER TABLE incidents ADD COLUMN labels TEXT;

-- The indexes of labels. `label` is a digest of a name and a value, and `id` is the run's or the incident's.
CREATE TABLE run_labels (
    project TEXT NOT NULL,
    label TEXT NOT NULL,
    started_at REAL NOT NULL,
    id TEXT NOT NULL,
    is_open INTEGER NOT NULL,
    PRIMARY KEY (id, label)
) WITHOUT ROWID;
CREATE INDEX run_labels_in_order ON run_labels (project, label, started_at, id);
CREATE INDEX run_labels_open ON run_labels (project, label, is_open) WHERE is_open = 1;

CREATE TABLE incident_labels (
    project TEXT NOT NULL,
    label TEXT NOT NULL,
    created_at REAL NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (id, label)
) WITHOUT ROWID;
CREATE INDEX incident_labels_in_order ON incident_labels (project, label, created_at, id);

-- A schedule's slots that have succeeded: each from `first_at` up to, but without, `next_at`.
CREATE TABLE slot_successes (
    project TEXT NOT NULL,
    schedule TEXT NOT NULL,
    first_at REAL NOT NULL,
    next_at REAL NOT NULL,
    PRIMARY KEY (project, schedule, first_at)
) WITHOUT ROWID;

-- Approval links. `id` is a digest of the token, and `ended_by` the address of the wait whose end ended the link.
CREATE TABLE links (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    run TEXT NOT NULL,
    name TEXT NOT NULL,
    body BLOB NOT NULL,
    is_used INTEGER NOT NULL,
    ended_by TEXT
);
CREATE INDEX links_by_run ON links (run, name);
