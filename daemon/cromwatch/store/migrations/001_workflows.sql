CREATE TABLE workflows (
    id TEXT PRIMARY KEY,
    name TEXT,
    status TEXT,
    origin TEXT NOT NULL,
    submitted_at REAL,
    started_at REAL,
    ended_at REAL,
    labels TEXT NOT NULL,
    stored_at REAL NOT NULL
);
CREATE INDEX workflows_by_end ON workflows (ended_at);

CREATE TABLE attempt_rows (
    id INTEGER PRIMARY KEY,
    root_workflow_id TEXT NOT NULL REFERENCES workflows (id) ON DELETE CASCADE,
    cost_usd REAL,
    cost_basis TEXT,
    workflow_id TEXT NOT NULL,
    workflow TEXT NOT NULL,
    task TEXT NOT NULL,
    shard INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    definition TEXT,
    is_draft2 INTEGER NOT NULL,
    backend TEXT,
    job_id TEXT,
    started_at REAL,
    ended_at REAL,
    status TEXT NOT NULL,
    return_code INTEGER,
    failure_cause TEXT,
    killed INTEGER NOT NULL,
    cache_hit INTEGER NOT NULL,
    run_seconds REAL,
    input_bytes INTEGER,
    inputs TEXT NOT NULL,
    usage_problem TEXT,
    cpu_request REAL,
    memory_request_bytes INTEGER,
    disk_request_bytes INTEGER,
    disk_type TEXT,
    other_disks TEXT NOT NULL,
    boot_disk_bytes INTEGER,
    gpu_count INTEGER,
    gpu_type TEXT,
    cpu_platform TEXT,
    predefined_machine TEXT,
    preemptible_tries INTEGER,
    time_limit_seconds REAL,
    image TEXT,
    platform TEXT NOT NULL,
    machine_type TEXT,
    zone TEXT,
    preemptible INTEGER NOT NULL,
    vm_usd_per_hour REAL,
    billed_seconds REAL,
    queued_seconds REAL,
    preparing_seconds REAL,
    cache_lookup_seconds REAL,
    provisioning_seconds REAL,
    image_pull_seconds REAL,
    localizing_seconds REAL,
    running_seconds REAL,
    delocalizing_seconds REAL,
    finishing_seconds REAL,
    usage_source TEXT,
    usage_scope TEXT,
    memory_counts_cache INTEGER,
    memory_peak_is_exact INTEGER,
    samples INTEGER,
    sample_interval_seconds REAL,
    observed_seconds REAL,
    saw_end INTEGER,
    machine_cpus REAL,
    memory_total_bytes INTEGER,
    disk_total_bytes INTEGER,
    memory_peak_bytes INTEGER,
    disk_peak_bytes INTEGER,
    cpu_mean_cores REAL,
    cpu_p95_cores REAL,
    io_p95_bytes_per_second REAL,
    oom_kills INTEGER,
    UNIQUE (workflow_id, workflow, task, shard, attempt)
);
CREATE INDEX attempt_rows_by_task ON attempt_rows (workflow, task);
CREATE INDEX attempt_rows_by_root ON attempt_rows (root_workflow_id);

-- Apart from attempt_rows, so that reading a task's history skips these and pruning is cheap.
CREATE TABLE series (
    attempt_id INTEGER PRIMARY KEY REFERENCES attempt_rows (id) ON DELETE CASCADE,
    ended_at REAL,
    points BLOB NOT NULL
);
CREATE INDEX series_by_end ON series (ended_at);

CREATE VIEW attempts AS
SELECT root_workflow_id, workflow_id, workflow, task, shard, attempt, backend, job_id,
    strftime('%Y-%m-%dT%H:%M:%fZ', ended_at, 'unixepoch') AS ended_at,
    status, failure_cause, cache_hit, cpu_request, memory_request_bytes, disk_request_bytes,
    input_bytes, run_seconds, preparing_seconds, cpu_mean_cores, memory_peak_bytes, disk_peak_bytes,
    cost_usd, usage_source, usage_problem, cpu_p95_cores, usage_scope, cost_basis
FROM attempt_rows;

CREATE TABLE queue (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    source TEXT NOT NULL,
    priority INTEGER NOT NULL,
    confirmed INTEGER NOT NULL,
    ended_at REAL,
    queued_at REAL NOT NULL,
    due_at REAL NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    outages INTEGER NOT NULL DEFAULT 0,
    interruptions INTEGER NOT NULL DEFAULT 0,
    reason TEXT
);
CREATE INDEX queue_in_order ON queue (state, (outages > 1 OR interruptions > 1), priority, ended_at DESC);
CREATE INDEX queue_unconfirmed ON queue (state) WHERE NOT confirmed;

-- Workflows that discovery has seen and that have not yet ended.
CREATE TABLE open_workflows (id TEXT PRIMARY KEY) WITHOUT ROWID;

-- Marking again takes a new `mark`, so a refresh never clears a change that it did not see.
CREATE TABLE dirty_tasks (
    mark INTEGER PRIMARY KEY AUTOINCREMENT,
    workflow TEXT NOT NULL,
    task TEXT NOT NULL,
    can_wait INTEGER NOT NULL DEFAULT 0, -- nothing but the date has changed
    UNIQUE (workflow, task) ON CONFLICT REPLACE
);

CREATE TABLE advice (
    workflow TEXT NOT NULL,
    task TEXT NOT NULL,
    document BLOB NOT NULL,
    PRIMARY KEY (workflow, task)
);

CREATE TABLE bookmarks (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
