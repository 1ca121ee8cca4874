-- Alerts that have fired and are not resolved.
CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    document TEXT NOT NULL
);

-- One alert of one message for one destination. Delivery removes the row.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    destination TEXT NOT NULL,
    message INTEGER NOT NULL,
    subject TEXT NOT NULL,  -- the task and the kind of alert
    document TEXT NOT NULL,
    last_error TEXT,
    rejected_at REAL  -- when it was first set aside, so that later messages could pass
);
