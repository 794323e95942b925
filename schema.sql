-- The index of a home. All of it is derived from the logs, so it can be deleted at any time.
--
-- The views are public: they keep their columns and may gain more. The tables behind them,
-- whose names start with an underscore, may change with any release. Times are ISO text in UTC.

-- Public views ------------------------------------------------------------------------------

CREATE VIEW sessions AS
SELECT
    id,
    project,                -- the slug
    cwd,
    parent_id,
    root_id,
    depth,                  -- 0 for a root
    title,                  -- as set, or else the start of the first prompt
    status,                 -- an open turn is 'active': only its lease can say 'interrupted'
    archived,
    created_at,
    updated_at,
    turns,
    messages,               -- distinct ids
    tool_calls,
    tokens,                 -- its own, without children
    cost,                   -- dollars; NULL when no token was priced
    records,
    log_path,               -- relative to the home
    model,                  -- of the last turn
    damaged,
    tenant_id,
    coalesce(json_extract(details, '$.tenant'), tenant_id) AS tenant,
    thread_id,
    coalesce(json_extract(details, '$.thread'), thread_id) AS thread,
    json_extract(details, '$.actor.id') AS actor,
    coalesce(json_extract(details, '$.owner_version'), 0) AS owner_version,
    json_extract(details, '$.forked_from.session_id') AS forked_from,
    json_extract(details, '$.bundle') AS bundle,  -- set while in cold storage
    agent,                  -- the source's or the framework's name
    branch,                 -- the last that it was on
    estimated_cost,         -- cost, and list prices for the rest; NULL when nothing has a price
    unpriced_tokens,        -- those that neither covers
    turns_without_usage,    -- turns with an answer, of which no usage was recorded
    metadata                -- a JSON object
FROM _sessions WHERE shown;

CREATE VIEW turns AS
SELECT
    t.id,
    s.id AS session_id,
    t.status,               -- open, paused, completed, cancelled or failed
    t.model,
    t.started_at,
    t.ended_at,
    t.tokens,
    t.cost,
    t.number,               -- 1, 2, 3 ... in its session
    t.prompt_tokens,        -- cached ones included
    t.completion_tokens,
    t.cached_tokens,
    t.tool_calls,
    t.tool_errors,
    t.inherited,            -- a fork's copy of another session's turn, which totals leave out
    t.branch
FROM _turns t JOIN _sessions s USING (file) WHERE s.shown;

-- A row for each model call.
CREATE VIEW usage AS
SELECT
    u.session_id,
    (SELECT id FROM _turns t WHERE t.file = u.file AND t.number = u.turn) AS turn_id,
    strftime('%Y-%m-%dT%H:%M:%fZ', u.at / 1000.0, 'unixepoch') AS at,
    u.model,
    u.prompt AS prompt_tokens,                  -- cache reads and writes included
    u.completion AS completion_tokens,          -- reasoning included
    u.cached AS cached_tokens,
    u.written AS cache_write_tokens,
    u.tokens,
    u.cost,                                     -- as recorded
    CASE WHEN NOT u.unpriced OR u.cost
         THEN round(coalesce(u.cost, 0) + u.listed / 1e9, 10) END AS estimated_cost,
    u.unpriced AS unpriced_tokens,
    u.written_1h AS cache_write_1h_tokens,      -- a part of cache_write_tokens
    u.reasoning AS reasoning_tokens
FROM _priced u WHERE u.shown;

CREATE VIEW tool_calls AS
SELECT
    s.id AS session_id,
    t.id AS turn_id,
    c.call_id,
    c.name,
    c.is_error,             -- NULL until the call has a result
    c.duration_ms,
    strftime('%Y-%m-%dT%H:%M:%fZ', c.at / 1000.0, 'unixepoch') AS at,
    coalesce(t.inherited, 0) AS inherited
FROM _calls c JOIN _sessions s USING (file)
LEFT JOIN _turns t ON t.file = c.file AND t.number = c.turn WHERE s.shown;

-- The files that tool calls read or edited. Calls that failed are left out.
CREATE VIEW touched_files AS
SELECT
    s.id AS session_id,
    t.seq,                  -- the line of the call
    t.path,
    t.action                -- read or edit
FROM _touches t JOIN _sessions s USING (file) WHERE s.shown;

-- Of a tenant's sessions that name one reference, the earliest has it.
CREATE VIEW external_refs AS
SELECT
    s.id AS session_id,
    json_extract(f.key, '$[0]') AS protocol,
    json_extract(f.key, '$[1]') AS kind,
    json_extract(f.key, '$[2]') AS external_id
FROM _facts f JOIN _sessions s USING (file)
WHERE f.kind = 'ref' AND s.shown AND NOT EXISTS (
    SELECT 1 FROM _facts g JOIN _sessions rival USING (file)
    WHERE g.kind = 'ref' AND g.key = f.key AND rival.shown AND rival.tenant_id IS s.tenant_id
      AND (json_extract(g.data, '$.at'), rival.id) < (json_extract(f.data, '$.at'), s.id)
);

-- In a log, seq is also the line number.
CREATE VIEW problems AS
SELECT f.path AS log_path, p.kind, p.seq, p.detail FROM _problems p JOIN _files f USING (file);

CREATE VIEW tags AS
SELECT s.id AS session_id, f.key AS tag
FROM _facts f JOIN _sessions s USING (file) WHERE f.kind = 'tag' AND s.shown;

-- Feedback on a message, or with no message_id on the whole session.
CREATE VIEW annotations AS
SELECT
    session_id,
    message_id,
    name,
    json_extract(value, '$') AS value,  -- text or a number; true is 1; a list or an object is JSON
    at,
    value AS value_json
FROM _annotated;

CREATE VIEW edges AS
SELECT
    parent_id,
    id AS child_id,
    json_extract(edge, '$.kind') AS kind,
    json_extract(edge, '$.status') AS status,
    json_extract(edge, '$.description') AS description,
    json_extract(edge, '$.spawned_by.id') AS spawned_by,
    spawned_at,
    json_extract(edge, '$.failure_mode') AS failure_mode,
    json_extract(edge, '$.completion_mode') AS completion_mode,
    json_extract(edge, '$.group') AS broadcast_group,
    json_extract(edge, '$.follows_up') AS follows_up  -- JSON
FROM _sessions WHERE shown AND parent_id IS NOT NULL;

CREATE VIEW handoffs AS
SELECT
    f.key AS id,
    s.id AS session_id,
    json_extract(f.data, '$.owner_version') AS owner_version,
    json_extract(f.data, '$.previous_actor.id') AS previous_actor,
    json_extract(f.data, '$.recipients') AS recipients,  -- JSON
    json_extract(f.data, '$.child_ids') AS child_ids,    -- JSON
    json_extract(f.data, '$.at') AS created_at
FROM _facts f JOIN _sessions s USING (file) WHERE f.kind = 'handoff' AND s.shown;

CREATE VIEW summaries AS
SELECT
    json_extract(details, '$.summary.id') AS id,
    id AS session_id,
    json_extract(details, '$.summary.outcome') AS outcome,
    json_extract(details, '$.summary.verdict') AS verdict,
    json_extract(details, '$.summary.text') AS text,
    json_extract(details, '$.summary.key_decisions') AS key_decisions,  -- JSON
    json_extract(details, '$.summary.deliverables') AS deliverables,    -- JSON
    json_extract(details, '$.summary.at') AS created_at
FROM _sessions WHERE shown AND json_extract(details, '$.summary') IS NOT NULL;

CREATE VIEW workspaces AS
SELECT
    id AS session_id,
    json_extract(details, '$.workspace.kind') AS kind,
    json_extract(details, '$.workspace.path') AS path
FROM _sessions WHERE shown AND json_extract(details, '$.workspace') IS NOT NULL;

CREATE VIEW checkpoints AS
SELECT
    f.key AS id,
    s.id AS session_id,
    json_extract(f.data, '$.turn_id') AS turn_id,
    json_extract(f.data, '$.iteration') AS iteration,
    json_extract(f.data, '$.through_seq') AS through_seq,
    json_extract(f.data, '$.created_at') AS created_at
FROM _facts f JOIN _sessions s USING (file) WHERE f.kind = 'checkpoint' AND s.shown;

CREATE VIEW decisions AS
SELECT
    f.key AS id,
    s.id AS session_id,
    json_extract(f.data, '$.turn_id') AS turn_id,
    json_extract(f.data, '$.status') AS status,    -- pending, resolved or expired
    json_extract(f.data, '$.request') AS request,  -- JSON
    json_extract(f.data, '$.requested_at') AS requested_at,
    json_extract(f.data, '$.deadline_at') AS deadline_at,
    json_extract(json_extract(f.data, '$.decision'), '$.action') AS verdict,
    json_extract(f.data, '$.decision') AS decision,  -- JSON: the whole answer
    json_extract(f.data, '$.resolved_by.id') AS resolved_by,
    json_extract(f.data, '$.resolved_by.kind') AS resolved_by_kind,  -- user, agent or system
    json_extract(f.data, '$.resolved_at') AS resolved_at             -- or when it expired
FROM _facts f JOIN _sessions s USING (file) WHERE f.kind = 'decision' AND s.shown;

CREATE VIEW projects AS
SELECT
    p.project AS slug,
    d.key AS cwd,
    coalesce(json_extract(c.data, '$.name'), json_extract(d.data, '$.name'), p.project) AS name,
    json_extract(c.data, '$.tenant') AS tenant,
    json_extract(c.data, '$.tenant_id') AS tenant_id,
    coalesce(json_extract(c.data, '$.max_depth'), 4) AS max_depth,
    coalesce(json_extract(c.data, '$.max_width'), 8) AS max_width,
    coalesce(json_extract(c.data, '$.max_intervention_depth'), 10) AS max_intervention_depth
FROM _files p
LEFT JOIN _facts d ON d.file = p.file AND d.kind = 'cwd'
LEFT JOIN _files l ON l.path = 'projects/' || p.project || '/store/project.jsonl'
LEFT JOIN _facts c ON c.file = l.file AND c.kind = 'project'
WHERE p.session_id IS NULL AND p.path = 'projects/' || p.project || '/project.json';

CREATE VIEW threads AS
SELECT
    f.key AS id,
    json_extract(f.data, '$.name') AS name,
    p.project,
    json_extract(f.data, '$.created_at') AS created_at,
    coalesce(json_extract(f.data, '$.archived'), 0) AS archived
FROM _facts f JOIN _files p USING (file) WHERE f.kind = 'thread';

CREATE VIEW notes AS
SELECT
    f.key AS id,
    p.project,
    json_extract(f.data, '$.title') AS title,
    json_extract(f.data, '$.summary') AS summary,
    json_extract(f.data, '$.content') AS content,
    json_extract(f.data, '$.format') AS format,
    json_extract(f.data, '$.tags') AS tags,          -- JSON
    json_extract(f.data, '$.metadata') AS metadata,  -- JSON
    json_extract(f.data, '$.status') AS status,
    json_extract(f.data, '$.created_at') AS created_at,
    json_extract(f.data, '$.updated_at') AS updated_at
FROM _facts f JOIN _files p USING (file) WHERE f.kind = 'note';

-- Private tables ----------------------------------------------------------------------------

-- Every file that was read. Its row changes in one transaction with the rows made from it.
CREATE TABLE _files (
    file INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    session_id TEXT,        -- from the file's name; '' for annotations, NULL for a project's files
    signature INTEGER NOT NULL
);
CREATE INDEX _files_by_session ON _files (session_id) WHERE session_id IS NOT NULL;
CREATE INDEX _files_of_projects ON _files (project) WHERE session_id IS NULL;
CREATE INDEX _files_by_id_end ON _files (  -- its last four characters, backwards
    substr(session_id, -1) || substr(session_id, -2, 1)
    || substr(session_id, -3, 1) || substr(session_id, -4, 1)
);

-- What the view `projects` joins from two files, kept so that it can be indexed.
CREATE TABLE _projects (slug TEXT PRIMARY KEY, cwd TEXT, name TEXT, tenant_id TEXT) WITHOUT ROWID;
CREATE INDEX _projects_by_cwd ON _projects (cwd, tenant_id);
CREATE INDEX _projects_by_name ON _projects (name, tenant_id);
CREATE INDEX _projects_by_tenant ON _projects (tenant_id) WHERE tenant_id IS NOT NULL;

-- Where reading stopped, and the state that lets it go on from there.
CREATE TABLE _cursors (file INTEGER PRIMARY KEY, cursor BLOB NOT NULL);

-- The spills that a log's rows depend on.
CREATE TABLE _spills (
    file INTEGER NOT NULL, path TEXT NOT NULL, signature INTEGER NOT NULL, PRIMARY KEY (file, path)
) WITHOUT ROWID;

-- One row a log. Of several logs of one session, one is shown.
CREATE TABLE _sessions (
    file INTEGER PRIMARY KEY,
    id TEXT NOT NULL COLLATE NOCASE,
    project TEXT NOT NULL,
    cwd TEXT,
    title TEXT,
    status TEXT NOT NULL,
    archived INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    turns INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    tool_calls INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL,
    records INTEGER NOT NULL,
    log_path TEXT NOT NULL,
    model TEXT,
    damaged INTEGER NOT NULL,
    turn_gen INTEGER,       -- the fence under which the open turn runs
    tenant_id TEXT,
    thread_id TEXT,
    details TEXT,           -- JSON: the facts that most sessions do not have
    claimed_parent TEXT,    -- what its own log says of its parent
    claim TEXT,
    agent TEXT,
    branch TEXT,
    turns_without_usage INTEGER NOT NULL,
    pays_from INTEGER,      -- its recorded cost covers what sub-agents did between these times
    pays_until INTEGER,
    metadata TEXT NOT NULL,
    -- The rest depends on other logs, or on prices.
    listed REAL NOT NULL DEFAULT 0,
    unpriced_tokens INTEGER NOT NULL DEFAULT 0,
    covered_tokens INTEGER NOT NULL DEFAULT 0,  -- by an ancestor's recorded total
    estimated_cost REAL AS (
        CASE WHEN cost OR listed OR NOT (unpriced_tokens OR turns_without_usage)
             THEN round(coalesce(cost, 0) + listed / 1e9, 10) END
    ),
    paid_from INTEGER,      -- the times between which an ancestor pays for it
    paid_until INTEGER,
    shown INTEGER NOT NULL,
    is_top INTEGER NOT NULL,  -- a root, or a child with no parent to be listed under
    parent_id TEXT COLLATE NOCASE,
    root_id TEXT NOT NULL COLLATE NOCASE,
    depth INTEGER NOT NULL,
    spawned_at TEXT,
    spawn_seq NUMERIC,      -- orders children of one millisecond as their parent recorded them
    edge TEXT
);
CREATE INDEX _sessions_by_id ON _sessions (id);
CREATE INDEX _sessions_by_time ON _sessions (updated_at, id);
CREATE INDEX _sessions_listed ON _sessions (updated_at, id) WHERE is_top AND NOT archived;
CREATE INDEX _sessions_by_project ON _sessions (project, updated_at, id);
CREATE INDEX _sessions_by_status ON _sessions (status, updated_at, id) WHERE status != 'idle';
CREATE INDEX _sessions_by_project_status ON _sessions (project, status, updated_at, id)
    WHERE status != 'idle';
CREATE INDEX _sessions_by_tenant ON _sessions (tenant_id, updated_at, id)
    WHERE tenant_id IS NOT NULL;
CREATE INDEX _sessions_by_tenant_listed ON _sessions (tenant_id, updated_at, id)
    WHERE tenant_id IS NOT NULL AND is_top AND NOT archived;
CREATE INDEX _sessions_by_tenant_project ON _sessions (tenant_id, project, updated_at, id)
    WHERE tenant_id IS NOT NULL;
CREATE INDEX _sessions_by_tenant_status ON _sessions (tenant_id, status, updated_at, id)
    WHERE tenant_id IS NOT NULL AND status != 'idle';
CREATE INDEX _sessions_by_tenant_id ON _sessions (tenant_id, id) WHERE tenant_id IS NOT NULL;
CREATE INDEX _sessions_by_tenant_id_end ON _sessions (
    tenant_id, substr(id, -1) || substr(id, -2, 1) || substr(id, -3, 1) || substr(id, -4, 1)
) WHERE tenant_id IS NOT NULL;
CREATE INDEX _sessions_by_project_thread ON _sessions (project, thread_id, updated_at, id)
    WHERE thread_id IS NOT NULL;
CREATE INDEX _sessions_by_thread ON _sessions (thread_id, updated_at, id)
    WHERE thread_id IS NOT NULL;
CREATE INDEX _sessions_by_parent ON _sessions (parent_id, spawned_at, spawn_seq, id)
    WHERE parent_id IS NOT NULL;
CREATE INDEX _sessions_by_agent ON _sessions (agent, updated_at, id);
CREATE INDEX _sessions_by_tenant_agent ON _sessions (tenant_id, agent, updated_at, id)
    WHERE tenant_id IS NOT NULL;
CREATE INDEX _sessions_cold ON _sessions (tenant_id, project)
    WHERE archived AND json_extract(details, '$.bundle') IS NOT NULL;
CREATE INDEX _sessions_hidden ON _sessions (file) WHERE NOT shown;
CREATE INDEX _sessions_by_claim ON _sessions (claimed_parent) WHERE claimed_parent IS NOT NULL;

CREATE TABLE _turns (
    file INTEGER NOT NULL,
    number INTEGER NOT NULL,
    id TEXT NOT NULL,
    status TEXT NOT NULL,
    model TEXT,
    started_at TEXT NOT NULL,
    ended_at TEXT,
    tokens INTEGER NOT NULL,
    cost REAL,
    prompt_tokens INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    tool_calls INTEGER NOT NULL,
    tool_errors INTEGER NOT NULL,
    at INTEGER NOT NULL,    -- here and below, in milliseconds since 1970
    first_called TEXT,      -- the model of its first call, if that is another
    inherited INTEGER NOT NULL,
    lacks_usage INTEGER NOT NULL,
    branch TEXT,
    seq INTEGER NOT NULL,   -- the line that starts it
    PRIMARY KEY (file, number)
) WITHOUT ROWID;
CREATE INDEX _turns_by_line ON _turns (file, seq);
CREATE INDEX _turns_by_time ON _turns (file, at);

-- Tool calls.
CREATE TABLE _calls (
    file INTEGER NOT NULL,
    at INTEGER NOT NULL,
    number INTEGER NOT NULL,
    turn INTEGER,
    call_id TEXT NOT NULL,
    name TEXT,
    model TEXT,             -- that asked for it, if not the first of its turn
    is_error INTEGER,
    failed_at INTEGER,
    duration_ms NUMERIC,
    PRIMARY KEY (file, at, number)
) WITHOUT ROWID;
CREATE INDEX _calls_failed ON _calls (file, failed_at) WHERE failed_at IS NOT NULL;

CREATE TABLE _touches (
    file INTEGER NOT NULL,
    call INTEGER NOT NULL,
    path TEXT NOT NULL,
    action TEXT NOT NULL,
    seq INTEGER NOT NULL,
    name INTEGER NOT NULL   -- a checksum of the last part of the path
);
CREATE INDEX _touches_by_call ON _touches (file, call);
CREATE INDEX _touches_by_name ON _touches (name, file);

-- Model calls.
CREATE TABLE _usage (
    file INTEGER NOT NULL,
    at INTEGER NOT NULL,
    number INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    model TEXT,
    prompt INTEGER NOT NULL,
    completion INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    written INTEGER NOT NULL,
    written_1h INTEGER NOT NULL,
    reasoning INTEGER NOT NULL,
    cost REAL,
    unrecorded INTEGER NOT NULL,  -- the tokens that cost does not cover
    is_sum INTEGER NOT NULL,
    PRIMARY KEY (file, at, number)
) WITHOUT ROWID;
CREATE INDEX _usage_by_turn ON _usage (file, turn);

-- Hashes of the imported messages and model calls that a log did not inherit from another.
CREATE TABLE _originals (
    file INTEGER NOT NULL, key INTEGER NOT NULL, PRIMARY KEY (file, key)
) WITHOUT ROWID;
CREATE INDEX _originals_by_key ON _originals (key);

-- Dollars a million tokens, for each model that was called. A call takes the first row that fits
-- its date, time of day and size. A model with no price has no input rate.
CREATE TABLE _rates (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    since INTEGER NOT NULL,
    from_minute INTEGER NOT NULL,
    minutes INTEGER NOT NULL,
    least_prompt INTEGER NOT NULL,
    input REAL,
    output REAL,
    cache_read REAL,
    cache_write REAL,
    cache_write_1h REAL,
    reasoning REAL,
    request REAL            -- dollars a million requests
);
CREATE INDEX _rates_by_model ON _rates (model);

-- `listed` is the list price of what nobody recorded. It is in whole billionths of a dollar,
-- which add up to the same in any order.
CREATE VIEW _priced AS
SELECT
    u.*,
    coalesce(round(1000.0 * u.unpaid / u.tokens * (
        -- More cached tokens than input: the program has counted them apart.
        r.input * iif(abs(cached + written) > abs(prompt), prompt, prompt - cached - written)
        + r.cache_read * cached
        + r.cache_write * (written - written_1h) + r.cache_write_1h * written_1h
        + r.output * (completion - u.reasoning) + r.reasoning * u.reasoning + r.request
    )), 0) AS listed,
    iif(r.input IS NULL, u.unpaid, 0) AS unpriced,
    u.unrecorded - u.unpaid AS covered
FROM (
    SELECT u.*, s.id AS session_id, s.shown,
           iif(u.at BETWEEN s.paid_from AND s.paid_until, 0, u.unrecorded) AS unpaid
    FROM _sessions s JOIN _usage u USING (file)
) u
LEFT JOIN _rates r ON r.id = iif(u.unpaid AND (prompt OR completion), (
    SELECT min(id) FROM _rates
    WHERE model = u.model AND since <= u.at AND least_prompt <= max(0, prompt * NOT is_sum)
      AND (u.at / 60000 - from_minute + 1440) % 1440 < minutes
), NULL);

-- What a log did in a quarter of an hour, the step in which time zones differ.
CREATE TABLE _tallies (
    file INTEGER NOT NULL,
    quarter INTEGER NOT NULL,
    model TEXT NOT NULL,    -- '' for none, as in branch
    branch TEXT NOT NULL,
    turns INTEGER NOT NULL,
    turns_without_usage INTEGER NOT NULL,
    tool_calls INTEGER NOT NULL,
    tool_errors INTEGER NOT NULL,
    prompt INTEGER NOT NULL,
    completion INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    written INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    unrecorded INTEGER NOT NULL,
    listed REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    covered INTEGER NOT NULL,
    PRIMARY KEY (file, quarter, model, branch)
) WITHOUT ROWID;
CREATE INDEX _tallies_by_time ON _tallies (quarter);

-- Keyed facts of a log: references, tags, models, tools, branches, edges, checkpoints, decisions,
-- metadata, threads, notes.
CREATE TABLE _facts (
    file INTEGER NOT NULL,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    data TEXT NOT NULL,
    tenant_id TEXT,         -- of the log's session
    PRIMARY KEY (file, kind, key)
) WITHOUT ROWID;
CREATE INDEX _facts_by_key ON _facts (kind, key);
CREATE INDEX _facts_by_tenant ON _facts (tenant_id, kind, key) WHERE tenant_id IS NOT NULL;
CREATE INDEX _decisions ON _facts (json_extract(data, '$.status'), tenant_id)
    WHERE kind = 'decision';
CREATE INDEX _threads ON _facts (json_extract(data, '$.name'), key) WHERE kind = 'thread';

-- `file` is a log of annotations, and `folder` what its path shares with that of the session's log.
CREATE TABLE _annotations (
    file INTEGER NOT NULL,
    key TEXT NOT NULL,
    session_id TEXT NOT NULL COLLATE NOCASE,
    folder TEXT NOT NULL,
    tenant_id TEXT,
    message_id TEXT,
    name TEXT NOT NULL,
    at TEXT NOT NULL,
    value TEXT NOT NULL,    -- JSON, in one spelling for equal values
    PRIMARY KEY (file, key)
) WITHOUT ROWID;
CREATE INDEX _annotations_by_session ON _annotations (session_id, name, value);
CREATE INDEX _annotations_by_name ON _annotations (name, value);
CREATE INDEX _annotations_by_tenant ON _annotations (tenant_id, name, value)
    WHERE tenant_id IS NOT NULL;

-- Those that lie beside a log that is shown, with that log's `file`.
CREATE VIEW _annotated AS
SELECT s.file, a.session_id, a.tenant_id, a.message_id, a.name, a.at, a.value
FROM _annotations a CROSS JOIN _sessions s INDEXED BY _sessions_by_id ON s.id = a.session_id
WHERE s.shown AND s.log_path IN (a.folder || '.jsonl', a.folder || '.tombstone');

CREATE TABLE _problems (file INTEGER NOT NULL, kind TEXT NOT NULL, seq INTEGER, detail TEXT);
CREATE INDEX _problems_by_file ON _problems (file);

-- What search can find. The text stays in the log, at `offset`. Passages with one owner are
-- versions of one message, and only what the fold would show of them is live.
CREATE TABLE _passages (
    id INTEGER PRIMARY KEY,
    file INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    length INTEGER NOT NULL,
    tier INTEGER NOT NULL,  -- see index/scores.py
    live INTEGER NOT NULL
);
CREATE INDEX _passages_by_owner ON _passages (file, owner);

-- The lines of a long log that name a tool call or a turn, by a hash of its id. See
-- index/mentions.py.
CREATE TABLE _mentions (
    file INTEGER NOT NULL,
    key INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    PRIMARY KEY (file, key, kind, offset)
) WITHOUT ROWID;

-- Words, by a passage's id plus 2^35 times its tier. Text is normalised before it gets here
-- (index/words.py). `others` has symbols and the parts of identifiers.
CREATE VIRTUAL TABLE _words USING fts5 (
    text, others, content = '', columnsize = 0, tokenize = 'ascii'
);
CREATE VIRTUAL TABLE _terms USING fts5vocab (_words, instance);

-- Words can be taken out only by giving their text again. Those of a log that changed or
-- vanished stay, unreachable, so passage ids are never reused.
CREATE TABLE _stale_words (session_id TEXT PRIMARY KEY, passages INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE _counters (
    last_passage INTEGER NOT NULL,
    prices TEXT             -- names the price table and the settings that _rates came from
);
INSERT INTO _counters VALUES (0, NULL);

-- A large buffer and rare merges make a rebuild much faster.
INSERT INTO _words (_words, rank) VALUES ('hashsize', 16777216), ('automerge', 16);
INSERT INTO _words (_words, rank) VALUES ('crisismerge', 32);
