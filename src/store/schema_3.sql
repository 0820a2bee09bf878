ALTER TABLE tasks ADD COLUMN after TEXT;
CREATE INDEX tasks_by_leader ON tasks (after) WHERE after IS NOT NULL;

-- The execution that led to this one.
ALTER TABLE executions ADD COLUMN upstream TEXT;
-- Whether the model's text is JSON that met the task's schema.
ALTER TABLE executions ADD COLUMN is_structured INTEGER NOT NULL DEFAULT 0;

-- The specialist that asked, or '' for a step. Null for the task's own model.
ALTER TABLE approvals ADD COLUMN holder TEXT;

-- The runs that followers are owed.
CREATE TABLE turns (
    seq INTEGER PRIMARY KEY,
    task TEXT NOT NULL,
    upstream TEXT NOT NULL,
    not_before INTEGER NOT NULL,
    UNIQUE (task, upstream)
);

-- Each step's result in the last successful run, and the digests of all items that successful runs were given.
CREATE TABLE step_results (task TEXT NOT NULL, step TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (task, step));
CREATE TABLE seen_items (task TEXT NOT NULL, step TEXT NOT NULL, item TEXT NOT NULL, PRIMARY KEY (task, step, item)) WITHOUT ROWID;

-- So that `previous` is found at once behind any number of skipped runs.
CREATE INDEX reports ON executions (task, seq) WHERE status = 'Succeeded' AND report IS NOT NULL;
