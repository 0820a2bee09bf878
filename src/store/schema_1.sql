-- Times are milliseconds since 1970, UTC.

CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- The text of every file that was applied or rehearsed.
CREATE TABLE sources (digest TEXT PRIMARY KEY, text TEXT NOT NULL);

-- The applied tasks. `manifest` is the definition; the other columns are derived from it at apply,
-- so that a wake-up or a listing need not load it.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    description TEXT,
    timezone TEXT NOT NULL,
    schedule TEXT,
    schedule_once INTEGER,
    catch_up_seconds INTEGER NOT NULL,
    enabled INTEGER NOT NULL,
    -- Null unless its schedule fires on this machine.
    active_since INTEGER,
    -- Nothing is due before this. It only saves `tick` from looking at every task.
    next_due INTEGER,
    git_commit TEXT,
    git_dirty INTEGER NOT NULL,
    manifest TEXT NOT NULL,
    facts TEXT NOT NULL
);
CREATE INDEX tasks_by_next_due ON tasks (next_due);
CREATE INDEX tasks_by_active_since ON tasks (active_since);

CREATE TABLE slots (
    task TEXT NOT NULL,
    slot INTEGER NOT NULL,
    -- claimed; returned after a passing fault; or doubted, once the clock has been seen before it.
    state TEXT NOT NULL,
    first_try INTEGER NOT NULL,
    PRIMARY KEY (task, slot)
) WITHOUT ROWID;
CREATE INDEX claimed_slots ON slots (slot) WHERE state = 'claimed';

CREATE TABLE executions (
    -- The order of events, which a wrong clock cannot upset.
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    task TEXT NOT NULL,
    trigger TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    delivery TEXT NOT NULL DEFAULT 'skipped',
    scheduled_at INTEGER,
    started_at INTEGER NOT NULL,
    finished_at INTEGER,
    rounds INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    unpriced_tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    git_commit TEXT,
    git_dirty INTEGER NOT NULL,
    manifest TEXT NOT NULL,
    message TEXT,
    report TEXT,
    output TEXT
);
CREATE INDEX executions_by_task ON executions (task, seq);
CREATE INDEX running_executions ON executions (task) WHERE status = 'Running';

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    -- Or the id of a request for approval.
    execution TEXT NOT NULL,
    channel TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    next_try INTEGER NOT NULL,
    error TEXT,
    -- One message, in the channel's own markup.
    text TEXT NOT NULL
);

CREATE TABLE memories (task TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (task, key));

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    task TEXT NOT NULL,
    execution TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    requested_at INTEGER NOT NULL,
    -- The digest of the task's facts at the time.
    definition TEXT NOT NULL,
    -- waiting, approved, denied or lapsed.
    state TEXT NOT NULL
);
