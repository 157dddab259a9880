-- NULL for a file that holds the rows of one write, under the name that the write gave it.
ALTER TABLE data_files ADD COLUMN origin TEXT;

-- What each plan last gave, and from which inputs. Any row can be deleted at no more cost than a rebuild.
CREATE TABLE results (
    key      TEXT PRIMARY KEY,
    -- The table that holds it; NULL for subtotals that were not worth keeping.
    table_id TEXT REFERENCES tables ON DELETE CASCADE,
    -- Of subtotals, whose table exists for this row alone; else 0.
    bytes    INTEGER NOT NULL,
    used_at  INTEGER NOT NULL,
    record   TEXT NOT NULL
) STRICT;

CREATE INDEX results_by_table ON results (table_id);
CREATE INDEX results_by_use ON results (used_at);
CREATE INDEX subtotals_by_use ON results (used_at, bytes) WHERE bytes > 0;

CREATE TABLE table_lineage (
    table_id TEXT NOT NULL REFERENCES tables ON DELETE CASCADE,
    -- The worksheet, notebook or flow that wrote it, as in `flow orders`; else ''.
    writer   TEXT NOT NULL,
    record   TEXT NOT NULL,
    PRIMARY KEY (table_id, writer)
) STRICT, WITHOUT ROWID;

-- Apart from chart_data, whose rows are large.
CREATE TABLE chart_sources (
    dashboard_key TEXT NOT NULL,
    chart         TEXT NOT NULL,
    fingerprint   TEXT,
    lineage       TEXT NOT NULL,
    PRIMARY KEY (dashboard_key, chart),
    FOREIGN KEY (dashboard_key, chart) REFERENCES chart_data ON DELETE CASCADE
) STRICT;
