-- The outbox keeps each message's Markdown, so that a channel can change its type while it waits.
CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Null until it is addressed, by the channels as they are applied then.
    channel TEXT,
    topic TEXT NOT NULL,
    task TEXT,
    execution TEXT,
    avoid TEXT,
    at INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    next_try INTEGER NOT NULL,
    error TEXT,
    -- The type of channel that its parts are made for. Null while it has none.
    form TEXT,
    title TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX notices_by_channel ON notices (channel);
CREATE INDEX notices_by_execution ON notices (execution);

-- The parts that the service has not acknowledged, in its own markup.
CREATE TABLE parts (
    notice INTEGER NOT NULL,
    number INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (notice, number)
);

INSERT INTO notices (id, channel, topic, task, execution, at, created_at, attempts, next_try, error, form, title, text)
SELECT min(outbox.id), channel, iif(run.id IS NULL, 'approval', 'report'), run.task, run.id,
    coalesce(run.scheduled_at, run.started_at, next_try), coalesce(run.started_at, next_try),
    attempts, next_try, error, 'slack', coalesce(run.task, 'Request for approval'),
    coalesce(run.report, group_concat(text, char(10, 10)))
FROM outbox LEFT JOIN executions AS run ON run.id = execution GROUP BY execution, channel;
INSERT INTO parts
SELECT min(id) OVER (PARTITION BY execution, channel), id, text FROM outbox;
DROP TABLE outbox;

-- When a channel may next be used: its pace, or the wait that its service asked for.
CREATE TABLE channels (name TEXT PRIMARY KEY, not_before INTEGER NOT NULL) WITHOUT ROWID;

-- What is wrong now.
CREATE TABLE troubles (
    key TEXT PRIMARY KEY,
    since INTEGER NOT NULL,
    alerted_at INTEGER NOT NULL,
    task TEXT,
    title TEXT NOT NULL,
    -- For a task: how far its latest bad run came. missed, early (before its model) or late.
    stage TEXT
) WITHOUT ROWID;

-- By day and task. The task '' is the sum of all, so that a budget costs one row to read.
CREATE TABLE spending (
    day TEXT NOT NULL,
    task TEXT NOT NULL,
    runs INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    unpriced_tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    -- The worst cases of calls whose reply never came.
    presumed_tokens INTEGER NOT NULL DEFAULT 0,
    presumed_cost REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (day, task)
) WITHOUT ROWID;

INSERT INTO spending
SELECT date(started_at / 1000, 'unixepoch'), iif(is_sum, '', task), count(*), sum(input_tokens), sum(cached_tokens),
    sum(output_tokens), sum(unpriced_tokens), sum(cost), 0, 0
FROM executions, (SELECT 0 AS is_sum UNION ALL SELECT 1)
WHERE status != 'Missed' AND trigger != 'imported' GROUP BY 1, 2;

-- The worst cases of model calls that are under way.
CREATE TABLE holds (
    execution TEXT PRIMARY KEY,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL
) WITHOUT ROWID;

CREATE INDEX idle_executions ON executions (started_at) WHERE status IN ('Skipped', 'Missed');
