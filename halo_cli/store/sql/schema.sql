-- HALO's own tables live in this schema, which users' queries may not name.
CREATE SCHEMA store;

-- Whether a link rests only on the order of spans in a session.
CREATE MACRO store.is_guess(link) AS coalesce(json_extract_string(link.attributes, '/halo.link.basis') = 'order', false);

-- What HALO means by a write to memory, and by a read.
CREATE MACRO is_write(channel, step, operation) AS coalesce(
    channel IN ('S->M', 'A->M') OR step = 'revision'
    OR operation IN ('create_memory', 'update_memory', 'upsert_memory'),
    false
);
CREATE MACRO is_read(channel, step, operation) AS coalesce(
    channel IN ('M->A', 'M->S') OR step = 'later_use' OR operation = 'search_memory',
    false
);

-- The spans of a table as they count. A write that raised stored nothing, so it is no crossing.
-- The spans that did not raise are selected separately, so that a filter on their labels reaches the scan.
CREATE MACRO store.as_counted(spans) AS TABLE
FROM query_table(spans) WHERE status IS DISTINCT FROM 'error'
UNION ALL
SELECT * EXCLUDE (failed) REPLACE (
    if(failed, NULL, site) AS site, if(failed, NULL, channel) AS channel, if(failed, NULL, step) AS step
)
FROM (
    SELECT *, is_write(channel, step, operation) OR step = 'record' AS failed
    FROM query_table(spans) WHERE status = 'error'
);

-- An empty table with the columns of a Parquet part.
CREATE TABLE store.empty (
    trace_id VARCHAR, span_id VARCHAR, parent_id VARCHAR, name VARCHAR, kind VARCHAR,
    start_time TIMESTAMPTZ, end_time TIMESTAMPTZ, agent VARCHAR, status VARCHAR, status_message VARCHAR,
    session_id VARCHAR, session_kind VARCHAR, session_label VARCHAR, user_id VARCHAR,
    site VARCHAR, channel VARCHAR, step VARCHAR, occurrence BIGINT, cut VARCHAR, labelled_by VARCHAR,
    case_name VARCHAR, run VARCHAR, arm VARCHAR, item VARCHAR, sample BIGINT,
    operation VARCHAR, model VARCHAR, input_tokens BIGINT, output_tokens BIGINT,
    request_digest VARCHAR, dropped BIGINT, memory_records BIGINT,
    attributes JSON, resource JSON, events JSON,
    links STRUCT(trace_id VARCHAR, span_id VARCHAR, attributes JSON)[]
);
