-- Alerts that are kept while a file is broken, as it may hold a watcher. A backlog says what its alerts have in common.
CREATE TABLE backlogs (
    project TEXT NOT NULL,
    id TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (project, id)
) WITHOUT ROWID;
CREATE TABLE late_alerts (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    backlog TEXT NOT NULL,
    incident TEXT NOT NULL,
    created_at REAL NOT NULL,
    payload BLOB NOT NULL
);
CREATE INDEX late_alerts_by_backlog ON late_alerts (project, backlog, id);
