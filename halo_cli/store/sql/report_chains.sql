-- For each agent, the chain that gets furthest with the fewest guesses.
-- A link runs from the later span to the earlier one.
WITH
steps AS MATERIALIZED (
    SELECT agent, trace_id, span_id, start_time, site, labelled_by, step, links, is_counted
    FROM marked WHERE step IN ('outcome', 'attribution', 'revision')
),
feedback AS (
    SELECT trace_id, span_id, start_time, site, labelled_by, step, unnest(links) AS link FROM steps
),
outcomes AS (
    SELECT agent, trace_id, span_id, start_time, site, labelled_by FROM steps WHERE step = 'outcome' AND is_counted
),
-- An outcome's links are its own, and those of any attribution that links to it.
outcome_spans AS (
    SELECT *, trace_id AS via_trace, span_id AS via_span, false AS guessed FROM outcomes
    UNION ALL
    SELECT o.*, f.trace_id, f.span_id, store.is_guess(f.link)
    FROM outcomes o JOIN feedback f ON f.link.span_id = o.span_id AND f.link.trace_id = o.trace_id
    WHERE f.step = 'attribution'
),
outcome_links AS MATERIALIZED (
    SELECT o.*, f.step, f.link
    FROM outcome_spans o JOIN feedback f ON f.span_id = o.via_span AND f.trace_id = o.via_trace
),
acted AS (
    SELECT o.agent, o.trace_id, o.span_id, o.start_time, o.site, o.labelled_by,
        o.guessed OR store.is_guess(o.link) AS guessed,
        {role: 'action', trace_id: a.trace_id, span_id: a.span_id, site: a.site, labelled_by: a.labelled_by, guessed: false} AS action
    FROM outcome_links o JOIN store.daily_scope a ON a.span_id = o.link.span_id AND a.trace_id = o.link.trace_id
    WHERE a.start_time <= o.start_time AND coalesce(a.step, '') NOT IN ('outcome', 'attribution', 'revision')
),
revised AS MATERIALIZED (
    SELECT o.trace_id AS outcome_trace, o.span_id AS outcome_span, r.* EXCLUDE (link),
        o.guessed OR store.is_guess(r.link) AS guessed
    FROM outcome_spans o JOIN feedback r ON r.link.span_id = o.via_span AND r.link.trace_id = o.via_trace
    WHERE r.step = 'revision' AND r.start_time >= o.start_time
),
-- A read counts as a later action only if it reached a prompt.
used AS (
    SELECT r.trace_id, r.span_id,
        max({seen: NOT store.is_guess(u.link), start_time: u.start_time, trace_id: u.trace_id, span_id: u.span_id, site: u.site, labelled_by: u.labelled_by}) AS later
    FROM revised r JOIN (
        SELECT trace_id, span_id, start_time, site, labelled_by, unnest(links) AS link
        FROM store.daily_scope WHERE step = 'later_use' OR channel = 'M->A'
    ) u ON u.link.span_id = r.span_id AND u.link.trace_id = r.trace_id
    WHERE u.start_time >= r.start_time
    GROUP BY ALL
)
SELECT DISTINCT ON (o.agent) o.agent, [
    o.action,
    {role: 'outcome', trace_id: o.trace_id, span_id: o.span_id, site: o.site, labelled_by: o.labelled_by, guessed: o.guessed},
    {role: 'revision', trace_id: r.trace_id, span_id: r.span_id, site: r.site, labelled_by: r.labelled_by, guessed: r.guessed},
    {role: 'later_action', trace_id: later.trace_id, span_id: later.span_id, site: later.site, labelled_by: later.labelled_by, guessed: NOT later.seen}
] AS spans
FROM acted o
LEFT JOIN revised r ON r.outcome_span = o.span_id AND r.outcome_trace = o.trace_id
LEFT JOIN used u ON u.span_id = r.span_id AND u.trace_id = r.trace_id
ORDER BY later.span_id IS NULL, r.span_id IS NULL, o.guessed::INT + r.guessed::INT, o.guessed, later.seen DESC,
    o.start_time DESC, o.span_id, r.span_id, o.action.span_id
