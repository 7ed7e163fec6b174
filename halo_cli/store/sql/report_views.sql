-- The daily report counts the spans that are `chosen`, and follows links through the others too.
CREATE VIEW marked WITH (DEFER_BINDING) AS
SELECT * REPLACE (coalesce(agent, 'unknown_service') AS agent), {chosen} AS is_counted FROM store.in_scope;
CREATE VIEW counted WITH (DEFER_BINDING) AS FROM marked WHERE is_counted;
CREATE VIEW counted_memories WITH (DEFER_BINDING) AS {memories};
