DELETE FROM {table} WHERE rowid NOT IN (SELECT min(rowid) FROM {table} GROUP BY trace_id, span_id);

-- A resent span has the start time that it had before, so most of the parts need not be read.
DELETE FROM {table} WHERE (trace_id, span_id) IN (
    SELECT trace_id, span_id
    FROM ({parts}) SEMI JOIN {table} USING (trace_id, span_id)
    WHERE start_time BETWEEN make_timestamptz({first} - 3600000000) AND make_timestamptz({last} + 3600000000)
);
