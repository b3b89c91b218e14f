-- One row for each episode, whether or not it fills a slot. One that failed over is in several shards: as in
-- store/history.py, the earliest row stands. A copy of a shard in another job's folder ranks after the original.
WITH starts AS (
    SELECT e.*, j.job_id, j.void
    FROM shard_episodes AS e LEFT JOIN jobs AS j USING (job)
    QUALIFY row_number() OVER (PARTITION BY e.episode_id ORDER BY e.ts_ms, e.setup != j.setup, j.wave, e.job) = 1
), ends AS (
    FROM shard_episode_ends QUALIFY row_number() OVER (PARTITION BY episode_id ORDER BY ts_ms) = 1
)
SELECT
    getvariable('study') AS study, getvariable('experiment') AS experiment, getvariable('run') AS run,
    e.setup, e.revision, s.model, s.language, s.packet, s.harness, s.optimizer, s.device, s.variant, s.engine,
    e.job, e.job_id, e.episode_id, e.label, e.slot,
    e.kernel, k.suite, k.track, k.level, k.operator,
    ends.* EXCLUDE (episode_id, ts_ms),
    coalesce(ends.fresh_tokens + coalesce(ends.cached_tokens, 0) + ends.output_tokens, i.tokens) AS tokens,
    e.ts_ms, ends.ts_ms AS end_ts_ms,
    e.void
FROM starts AS e
LEFT JOIN ends USING (episode_id)
LEFT JOIN setups AS s USING (setup, revision)
LEFT JOIN kernels AS k USING (kernel)
LEFT JOIN imported AS i ON i.setup = e.setup AND i.revision = e.revision AND i.kernel = e.kernel AND i.slot = e.slot
ORDER BY e.ts_ms, e.episode_id
