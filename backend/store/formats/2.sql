-- The tasks whose label or labelled image changed, in order, so that only those are read again.
CREATE TABLE IF NOT EXISTS label_changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS labelled_by_source ON tasks (source, labelled_sketch)
    WHERE state = 'labelled';

CREATE TRIGGER IF NOT EXISTS label_added AFTER INSERT ON tasks WHEN new.state = 'labelled'
BEGIN INSERT INTO label_changes (task) VALUES (new.id); END;

CREATE TRIGGER IF NOT EXISTS label_changed AFTER UPDATE ON tasks
WHEN 'labelled' IN (old.state, new.state)
BEGIN INSERT INTO label_changes (task) VALUES (new.id); END;

CREATE TRIGGER IF NOT EXISTS label_deleted AFTER DELETE ON tasks WHEN old.state = 'labelled'
BEGIN INSERT INTO label_changes (task) VALUES (old.id); END;

CREATE TRIGGER IF NOT EXISTS image_added AFTER INSERT ON images BEGIN
    INSERT INTO label_changes (task)
    SELECT id FROM tasks WHERE source = new.source AND state = 'labelled';
END;

CREATE TRIGGER IF NOT EXISTS image_changed AFTER UPDATE ON images BEGIN
    INSERT INTO label_changes (task)
    SELECT id FROM tasks WHERE source = new.source AND state = 'labelled';
END;

CREATE TRIGGER IF NOT EXISTS image_deleted AFTER DELETE ON images BEGIN
    INSERT INTO label_changes (task)
    SELECT id FROM tasks WHERE source = old.source AND state = 'labelled';
END;
