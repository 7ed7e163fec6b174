-- What one run's spans say of its pairs. `run_spans` holds those spans, and `pairs` names each pair's sessions.

CREATE TEMP VIEW withheld AS
SELECT session_id, site, occurrence, cut, coalesce(changed::BOOLEAN, false), sentences::VARCHAR[]
FROM (
    SELECT session_id, site, occurrence, cut, start_time,
        attributes->>'halo.cut.changed' AS changed, attributes->'halo.cut.withheld' AS sentences
    FROM run_spans WHERE cut IS NOT NULL
)
ORDER BY start_time, occurrence;

CREATE TEMP VIEW calls AS
SELECT session_id, span_id, start_time, attributes->>'halo.request.digest' AS digest,
    attributes->>'gen_ai.input.messages' AS messages
FROM run_spans WHERE operation = 'chat' AND (attributes->>'halo.request.digest') IS NOT NULL;

CREATE TEMP TABLE numbered AS
SELECT session_id, span_id, digest,
    row_number() OVER (PARTITION BY session_id ORDER BY start_time, span_id) AS number,
    row_number() OVER (PARTITION BY session_id, digest ORDER BY start_time, span_id) AS repeat
FROM calls;

-- A side's first call that the other side never made. Position alone would mislead when calls run at once.
CREATE TEMP TABLE unmatched AS
WITH sides AS (
    SELECT cut AS pair, original AS this, cut AS other FROM pairs
    UNION ALL
    SELECT cut, cut, original FROM pairs
)
SELECT pair, this AS session_id, arg_min(mine.span_id, mine.number) AS span_id, min(mine.number) AS number
FROM sides JOIN numbered AS mine ON mine.session_id = this
ANTI JOIN numbered AS theirs
    ON theirs.session_id = other AND theirs.digest = mine.digest AND theirs.repeat = mine.repeat
GROUP BY pair, this;

CREATE TEMP VIEW first_prompts AS
WITH prompts AS (SELECT pair, session_id, number, messages FROM calls JOIN unmatched USING (session_id, span_id))
SELECT pair, original.number, original.messages, cut.number, cut.messages
FROM (FROM prompts WHERE session_id <> pair) AS original
FULL JOIN (FROM prompts WHERE session_id = pair) AS cut USING (pair);
