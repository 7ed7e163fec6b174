-- Traces that are tests only by a span that is about to be forgotten. They must not turn into daily use.
SELECT DISTINCT trace_id
FROM store.daily SEMI JOIN store.left_out USING (trace_id)
WHERE NOT ({condition}) AND (
    trace_id IN (SELECT trace_id FROM store.stored WHERE {condition})
    OR session_id IN (
        SELECT session_id FROM store.test WHERE {condition}
        UNION ALL
        SELECT session_id FROM store.daily WHERE session_kind = 'test' AND {condition}
    )
)
