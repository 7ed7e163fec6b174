-- The leaks among `routes`. Text that the user typed again, or that stands in fixed instructions, is none.
-- `said` holds the texts of the items, and `code` the agent's source files.

-- Spaces are doubled, so that two occurrences in a row do not share the one between them.
CREATE MACRO occurrences(whole, part) AS
    len(string_split(replace(whole, ' ', '  '), ' ' || replace(trim(part), ' ', '  ') || ' ')) - 1;
CREATE MACRO text_of(message) AS array_to_string(list_transform(message.parts, lambda part: part.content), ' ');

-- The calls that withheld text reached by no site, or by one that may carry the user's message.
CREATE TEMP TABLE doubtful_calls AS
WITH parsed AS (
    SELECT span_id AS call, try(from_json(
        attributes->>'gen_ai.input.messages', '[{"role": "TEXT", "parts": [{"content": "TEXT"}]}]')) AS messages,
        try(from_json(attributes->>'gen_ai.input.messages', '[{"role": "TEXT", "parts": "JSON"}]')) AS whole
    FROM run_spans
    WHERE (span_id IN (SELECT call FROM routes WHERE through IS NULL OR through_channel LIKE 'S->%')) IS TRUE
)
SELECT call, folded(text_of(list_filter(messages, lambda message: message.role = 'user')[-1])) AS newest,
    folded(array_to_string(list_transform(
        list_filter(messages, lambda message: message.role IN ('system', 'developer')),
        lambda message: text_of(message)), ' ')) AS instructions,
    -- What the model has written since the newest message of the user's, with its tool calls.
    folded(coalesce(array_to_string(list_transform(
        list_filter(whole, lambda message, place: message.role = 'assistant'
            AND NOT list_contains(list_transform(whole[place:], lambda later: later.role), 'user')),
        lambda message: message.parts::TEXT), ' '), '')) AS own_words
FROM parsed;

-- The prompt holds the text only within what the user has just typed, and the model's answer to that.
CREATE TEMP TABLE typed AS
WITH taken AS (
    SELECT session_id, site, string_agg(folded(array_to_string(withheld, ' ')), '|') AS all_withheld
    FROM passes WHERE cut IS NOT NULL AND session_id IN (SELECT session_id FROM routes) GROUP BY ALL
), messages AS (
    SELECT item, folded(text) AS message, is_question, is_repeated FROM said
)
SELECT DISTINCT routes.call, routes.site, routes.text
FROM routes JOIN doubtful_calls USING (call) JOIN taken USING (session_id, site) JOIN messages USING (item)
    JOIN calls ON calls.span_id = routes.call
WHERE contains(message, routes.text)
    AND occurrences(prompt, routes.text) <= occurrences(message, routes.text) + occurrences(own_words, routes.text)
    -- An item also holds what the agent remembers. The user's message is its question, or ends the newest turn.
    AND (ends_with(newest, message) OR (is_question AND contains(newest, message)))
    -- A text that was withheld whole is the cut's own source, unless the user is known to say it here.
    AND (NOT contains(all_withheld, message) OR is_repeated OR routes.channel LIKE '%->M'
        OR (routes.channel LIKE 'M->%' AND is_question AND newest = message));

-- The text is in the prompts of every item, and is written in the code or is mere wording of a system message.
CREATE TEMP TABLE fixed AS
WITH unsited AS (
    SELECT arm, text, bool_and(NOT telling AND contains(instructions, text)) AS is_wording
    FROM routes JOIN doubtful_calls USING (call) WHERE through IS NULL GROUP BY ALL
), sources AS MATERIALIZED (
    SELECT folded(text) AS source FROM code
), candidates AS MATERIALIZED (
    SELECT arm, text FROM unsited WHERE is_wording OR EXISTS (FROM sources WHERE contains(source, unsited.text))
)
SELECT arm, text FROM candidates JOIN trials USING (arm) JOIN calls USING (session_id)
GROUP BY ALL HAVING count(DISTINCT item) FILTER (contains(prompt, text)) = count(DISTINCT item);

-- The model asked a tool to store the text, and its next call in that turn repeats the request.
CREATE TEMP TABLE echoed AS
SELECT DISTINCT routes.call, routes.site, routes.text
FROM routes JOIN doubtful_calls USING (call) JOIN calls ON calls.span_id = routes.call
WHERE routes.channel LIKE '%->M' AND occurrences(prompt, routes.text) <= occurrences(own_words, routes.text);

CREATE TEMP TABLE leaks AS
SELECT arm, site, through, count(DISTINCT session_id) AS trials,
    count(DISTINCT session_id) FILTER (telling) AS telling_trials
FROM routes
WHERE NOT (coalesce(through_channel LIKE 'S->%', through IS NULL) AND EXISTS (
        FROM (FROM typed UNION ALL FROM echoed) AS said_here
        WHERE said_here.call = routes.call AND said_here.site = routes.site AND said_here.text = routes.text))
    -- The prompts of a script's earlier conversations do not reach its last reply.
    AND NOT (is_in_earlier_conversation IS TRUE AND arm IN (FROM judged_on_last_reply))
    AND NOT (through IS NULL AND EXISTS (FROM fixed WHERE fixed.arm = routes.arm AND fixed.text = routes.text))
GROUP BY ALL;
