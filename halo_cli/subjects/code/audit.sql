-- The audit of one run. `run_spans` holds the spans of its finished trials, and `trials` names those trials.

-- Text as it reads however it was quoted, escaped, cased or wrapped, with a space on each side of each word.
CREATE MACRO unescaped(text) AS CASE WHEN NOT contains(text, '\u') THEN text ELSE array_to_string(list_transform(
    string_split(text, '\u'),
    lambda part, place: CASE WHEN place = 1 THEN part ELSE coalesce(
        try(chr(('0x' || regexp_extract(part, '^(?:[0-9a-cefA-CEF][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2}'))::INTEGER)),
        ' ') || part[5:] END), '') END;
CREATE MACRO folded(text) AS ' ' || trim(regexp_replace(regexp_replace(
    lower(unescaped(replace(replace(text, '\\\\', '\'), '\\', '\'))),
    '([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])', ' \1 ', 'g'),
    '(\\[nrt]|[^\pL\pN])+', ' ', 'g')) || ' ';

CREATE TEMP TABLE calls AS
SELECT session_id, span_id, start_time, attributes->>'halo.request.digest' AS digest,
    try_cast(attributes->>'gen_ai.usage.input_tokens' AS BIGINT) AS prompt_tokens,
    folded(concat_ws(' ', attributes->>'gen_ai.system_instructions', attributes->>'gen_ai.input.messages')) AS prompt,
    folded(attributes->>'gen_ai.output.messages') AS reply
FROM run_spans WHERE operation = 'chat' AND (attributes->>'halo.request.digest') IS NOT NULL;

CREATE TEMP TABLE passes AS
SELECT session_id, span_id, start_time, site, channel, step, cut,
    folded(attributes->>'halo.value') AS value,
    attributes->>'halo.conversation' AS conversation,
    coalesce((attributes->>'halo.cut.changed')::BOOLEAN, false) AS changed,
    (attributes->'halo.cut.selectors')::VARCHAR[] AS selectors,
    (attributes->'halo.cut.withheld')::VARCHAR[] AS withheld
FROM run_spans WHERE site IS NOT NULL;

-- Each sentence that a cut took away. One that the site holds for every item may be mere wording.
CREATE TEMP TABLE withheld AS
WITH sentences AS (
    SELECT arm, item, session_id, site, any_value(channel) AS channel, text, min(start_time) AS since
    FROM (
        SELECT session_id, site, channel, step, start_time, folded(unnest(withheld)) AS text FROM passes
        -- `previous` pairs values wrongly, and keeps none of them from the agent.
        WHERE cut <> 'previous'
    ) AS taken
    JOIN trials USING (session_id)
    WHERE length(text) >= 6
        -- A skipped revision withholds what is new in it, not what it kept of the version that was read before.
        AND NOT (step IS NOT DISTINCT FROM 'revision' AND EXISTS (
            FROM passes AS earlier WHERE earlier.session_id = taken.session_id
                AND earlier.start_time < taken.start_time AND contains(earlier.value, taken.text)
                AND (earlier.step = 'later_use' OR earlier.channel LIKE 'M->%')))
    GROUP BY arm, item, session_id, site, text
), spread AS (
    SELECT *, count(DISTINCT item) OVER (PARTITION BY arm, site, text)
        < count(DISTINCT item) OVER (PARTITION BY arm, site) AS varies
    FROM sentences
)
SELECT *, varies OR NOT bool_or(varies) OVER (PARTITION BY arm, site) AS telling FROM spread;

-- Each way in which withheld text reached a call. leaks.sql decides which of them are leaks.
CREATE TEMP TABLE routes AS
WITH reached AS (
    SELECT withheld.*, calls.span_id AS call, calls.start_time AS asked
    FROM withheld JOIN calls USING (session_id)
    WHERE contains(prompt, text)
        -- A model that wrote the text afresh after the cut did not get it by a leak. If it did, that call counts.
        AND NOT EXISTS (FROM calls AS author WHERE author.session_id = calls.session_id
            AND author.start_time >= since AND author.start_time < calls.start_time AND contains(author.reply, text))
), carriers AS (
    -- What goes into memory reaches no prompt by that site. `turn` counts the model calls before a crossing.
    SELECT passes.session_id, passes.site, passes.channel, passes.start_time, passes.value,
        passes.conversation <> (SELECT arg_max(own.conversation, own.start_time) FROM passes AS own
            WHERE own.session_id = passes.session_id) AS is_in_earlier_conversation,
        (SELECT count(*) FROM calls WHERE calls.session_id = passes.session_id
            AND calls.start_time < passes.start_time) AS turn
    FROM passes
    WHERE cut IS NULL AND coalesce(channel, step) IS NOT NULL AND coalesce(channel, '') NOT LIKE '%->M'
        AND step IS DISTINCT FROM 'revision'
        AND session_id IN (SELECT session_id FROM reached)
), ways AS (
    SELECT reached.*, carriers.site AS through, carriers.channel AS through_channel,
        carriers.is_in_earlier_conversation
    FROM reached LEFT JOIN carriers
        ON carriers.session_id = reached.session_id AND carriers.start_time <= asked AND contains(value, text)
    QUALIFY turn IS NULL OR turn = max(turn) OVER (PARTITION BY reached.session_id, reached.site, text, call)
)
FROM ways
-- Before the cut the text may be at its origin, as when the user says it. Then only a second path out of
-- the same module is a leak. And a word or two could stand in any prompt, unless a site carried it there.
WHERE (asked >= since OR (through_channel[1] = channel[1] AND through <> site))
    AND (length(text) >= 16 OR (through IS NOT NULL AND telling));

CREATE TEMP TABLE asked AS
SELECT arm, item, sample, list(digest ORDER BY digest) FILTER (digest IS NOT NULL) AS digests,
    count(digest) AS calls, coalesce(sum(prompt_tokens), 0) AS prompt_tokens
FROM trials LEFT JOIN calls USING (session_id) GROUP BY ALL;

CREATE TEMP TABLE changed_prompts AS
SELECT asked.arm, count(*) FILTER (asked.digests IS DISTINCT FROM original.digests) AS trials,
    count(*) FILTER (asked.digests IS NULL AND original.digests IS NOT NULL) AS silenced
FROM asked JOIN asked AS original USING (item, sample)
WHERE original.arm = 'original' GROUP BY ALL;

-- The prompt tokens that each arm's cut takes away, from a trial and from each of the original's calls.
CREATE TEMP TABLE added_tokens AS
SELECT asked.arm, sum(original.prompt_tokens - asked.prompt_tokens) / count(*) AS a_trial,
    sum(original.prompt_tokens - asked.prompt_tokens) / sum(original.calls) AS a_call
FROM asked JOIN asked AS original USING (item, sample)
WHERE original.arm = 'original' GROUP BY ALL HAVING sum(original.prompt_tokens) > 0;

-- Trials with a placeholder, such as $name or {profile}, that neither the original's prompts nor a model had.
CREATE MACRO placeholders(messages) AS regexp_extract_all(coalesce(messages, ''),
    '\$\{?[A-Za-z_]\w+\}?|\{[A-Za-z_][\w.]+\}|\{\{ [A-Za-z_][\w.]+ \}\}|%\([A-Za-z_]\w+\)s');
CREATE TEMP TABLE unfilled AS
WITH found AS (
    SELECT session_id,
        flatten(list(list_distinct(placeholders(attributes->>'gen_ai.input.messages')))) AS asked,
        flatten(list(placeholders(attributes->>'gen_ai.output.messages'))) AS written
    FROM run_spans WHERE operation = 'chat' AND (attributes->>'halo.request.digest') IS NOT NULL GROUP BY ALL
), by_trial AS (
    FROM trials JOIN found USING (session_id)
)
SELECT cut.arm, count(*) AS trials
FROM by_trial AS cut JOIN by_trial AS original USING (item, sample)
WHERE original.arm = 'original' AND NOT list_has_all(original.asked || cut.written, cut.asked) GROUP BY ALL;
