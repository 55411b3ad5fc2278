-- One JSON document for each kind of `Fact`.
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Image files, by the address that tasks give for them.
CREATE TABLE IF NOT EXISTS images (
    source TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    path TEXT NOT NULL,           -- absolute, or relative to the workspace for a download
    stamp TEXT,                   -- size and time of a file in the image folder; else null
    digest TEXT,
    width INTEGER,
    height INTEGER,
    upright INTEGER,
    sketch INTEGER,
    problem TEXT,                 -- why it cannot be used
    had_task INTEGER NOT NULL DEFAULT 0,   -- so that a task that people delete stays deleted
    imported_classes TEXT         -- once labels were imported for it: the classes of their file
);

CREATE TABLE IF NOT EXISTS tasks (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    state TEXT NOT NULL,          -- open, labelled, skipped or unreviewed
    annotation TEXT,              -- the one that counts, as Label Studio gave it
    disputed INTEGER NOT NULL DEFAULT 0,
    labelled_sketch INTEGER,      -- the picture as it was when that annotation arrived
    lot INTEGER NOT NULL DEFAULT (random()),
    held_out INTEGER NOT NULL DEFAULT 0,
    edition INTEGER NOT NULL DEFAULT 0,    -- the edition of the queue that last took it in
    shown INTEGER,                -- the prefill that its annotator saw
    review TEXT                   -- the reason for a second look that its data carries
);
CREATE INDEX IF NOT EXISTS tasks_by_lot ON tasks (state, lot);
CREATE INDEX IF NOT EXISTS tasks_by_edition ON tasks (state, edition);
CREATE INDEX IF NOT EXISTS tasks_held_out ON tasks (state) WHERE held_out;
CREATE INDEX IF NOT EXISTS tasks_by_source ON tasks (source);
CREATE INDEX IF NOT EXISTS tasks_in_review ON tasks (id) WHERE review IS NOT NULL;
CREATE INDEX IF NOT EXISTS images_with_problems ON images (name) WHERE problem IS NOT NULL;

CREATE TABLE IF NOT EXISTS prefills (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    version INTEGER,              -- of the model; null when none had a say
    published_at REAL NOT NULL,
    priority REAL NOT NULL,
    shown_count INTEGER NOT NULL, -- the first so many boxes were shown
    boxes TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS prefills_by_task ON prefills (task);

-- What each labelled task took, in the order of labelling.
CREATE TABLE IF NOT EXISTS efforts (
    number INTEGER PRIMARY KEY,
    task INTEGER NOT NULL UNIQUE REFERENCES tasks ON DELETE CASCADE,
    held_out INTEGER NOT NULL,
    shown INTEGER NOT NULL,       -- boxes pre-filled
    kept INTEGER NOT NULL,        -- those of them that were right
    adjusted INTEGER NOT NULL,    -- those of the right ones that were loose, or were moved
    submitted INTEGER NOT NULL,
    seconds REAL NOT NULL
);

-- The side of the exported split that each picture went to.
CREATE TABLE IF NOT EXISTS sides (digest TEXT PRIMARY KEY, side TEXT NOT NULL);

CREATE TABLE IF NOT EXISTS rounds (
    number INTEGER PRIMARY KEY,
    labels_seen INTEGER NOT NULL,
    promoted INTEGER NOT NULL,
    value TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS rounds_by_labels ON rounds (promoted, labels_seen);
