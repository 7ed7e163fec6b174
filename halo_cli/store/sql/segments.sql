-- The lines of segments, in the columns of a part. A torn last line reads as nulls and is left out.
SELECT
    trace_id, span_id, parent_id, name, kind,
    make_timestamptz(coalesce(start_ns, 0) // 1000), make_timestamptz(end_ns // 1000),
    agent, status, status_message,
    a[1], a[2], a[3], a[4],
    a[5], a[6], a[7], try_cast(a[8] AS BIGINT), a[9], a[10],
    a[11], a[12], a[13], a[14], try_cast(a[15] AS BIGINT),
    a[16], coalesce(a[17], a[18]), try_cast(a[19] AS BIGINT), try_cast(a[20] AS BIGINT),
    a[21], try_cast(a[22] AS BIGINT), try_cast(a[23] AS BIGINT),
    coalesce(attributes, '{{}}'), coalesce(resource, '{{}}'), coalesce(events, '[]'), coalesce(links, [])
FROM (
    SELECT *, json_extract_string(attributes, [
        '/session.id', '/halo.session.kind', '/halo.session.label', '/user.id',
        '/halo.site', '/halo.channel', '/halo.step', '/halo.occurrence', '/halo.cut', '/halo.labelled_by',
        '/halo.case', '/halo.run', '/halo.arm', '/halo.item', '/halo.sample',
        '/gen_ai.operation.name', '/gen_ai.response.model', '/gen_ai.request.model',
        '/gen_ai.usage.input_tokens', '/gen_ai.usage.output_tokens',
        '/halo.request.digest', '/halo.dropped', '/gen_ai.memory.record.count'
    ]) AS a
    FROM read_json({files}, format = 'newline_delimited', ignore_errors = true, hive_partitioning = false, columns = {{
        trace_id: 'VARCHAR', span_id: 'VARCHAR', parent_id: 'VARCHAR', name: 'VARCHAR', kind: 'VARCHAR',
        start_ns: 'BIGINT', end_ns: 'BIGINT', agent: 'VARCHAR', status: 'VARCHAR', status_message: 'VARCHAR',
        attributes: 'JSON', resource: 'JSON', events: 'JSON',
        links: 'STRUCT(trace_id VARCHAR, span_id VARCHAR, attributes JSON)[]'
    }})
    WHERE trace_id IS NOT NULL AND span_id IS NOT NULL
)
