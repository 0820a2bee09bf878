-- The applied tasks whose files passed their check without a remark, so that an apply need not load them again.
CREATE TABLE checked (
    task TEXT PRIMARY KEY,
    -- A digest of all but its own file that the check and the plan depended on.
    circumstances TEXT NOT NULL,
    -- Its digest and its path.
    file TEXT NOT NULL,
    outline TEXT NOT NULL
) WITHOUT ROWID;
