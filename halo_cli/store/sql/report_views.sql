-- What the daily report means by a write and by a read.
CREATE MACRO is_write(channel, step, operation) AS coalesce(
    channel IN ('S->M', 'A->M') OR step = 'revision'
    OR operation IN ('create_memory', 'update_memory', 'upsert_memory'),
    false
);
CREATE MACRO is_read(channel, step, operation) AS coalesce(
    channel IN ('M->A', 'M->S') OR step = 'later_use' OR operation = 'search_memory',
    false
);

CREATE VIEW counted AS
SELECT * REPLACE (coalesce(agent, 'unknown_service') AS agent) FROM store.visible WHERE {recent};
