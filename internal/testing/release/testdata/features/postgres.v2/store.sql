SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA oneq;
CREATE SCHEMA pgmq;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE oneq.group_members (
    queue_id bigint NOT NULL,
    message_id bigint NOT NULL,
    name bytea NOT NULL,
    follower smallint NOT NULL,
    held_until bigint DEFAULT 0 NOT NULL
);
CREATE TABLE oneq.group_pending (
    id bigint NOT NULL,
    queue_id bigint NOT NULL,
    name bytea NOT NULL,
    message_id bigint NOT NULL,
    due_at bigint NOT NULL
);
ALTER TABLE oneq.group_pending ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oneq.group_pending_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE oneq.message_groups (
    queue_id bigint NOT NULL,
    name bytea NOT NULL,
    created_at bigint NOT NULL
);
CREATE TABLE oneq.message_keys (
    queue_id bigint NOT NULL,
    name bytea NOT NULL,
    lifetime smallint DEFAULT 0 NOT NULL,
    message_id bigint DEFAULT 0 NOT NULL,
    expires_at bigint DEFAULT 0 NOT NULL
);
CREATE TABLE oneq.migrations (
    name character varying(64) NOT NULL
);
CREATE TABLE oneq.records (
    queue_id bigint NOT NULL,
    name bytea NOT NULL,
    queue_name text NOT NULL,
    version bigint NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE oneq.subscriptions (
    queue_name text NOT NULL,
    queue_created_at timestamp with time zone NOT NULL,
    topic text NOT NULL,
    selector text NOT NULL,
    client_id text NOT NULL
);
COMMENT ON TABLE oneq.subscriptions IS 'oneq format 1';
CREATE TABLE pgmq.a_configured (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone DEFAULT now() NOT NULL,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.a_groups (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone DEFAULT now() NOT NULL,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.a_keys (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone DEFAULT now() NOT NULL,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.meta (
    queue_name character varying NOT NULL,
    is_partitioned boolean NOT NULL,
    is_unlogged boolean NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ONLY pgmq.meta REPLICA IDENTITY FULL;
CREATE TABLE pgmq.q_configured (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
ALTER TABLE pgmq.q_configured ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_configured_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgmq.q_groups (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
ALTER TABLE pgmq.q_groups ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_groups_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgmq.q_keys (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
ALTER TABLE pgmq.q_keys ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_keys_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO oneq.group_members VALUES (547342894716531266, 1, '\x7265747279696e67', 0, 0);
INSERT INTO oneq.group_members VALUES (547342894716531266, 2, '\x7265747279696e67', 1, 0);
INSERT INTO oneq.group_members VALUES (547342894716531266, 3, '\x72756e6e696e67', 0, 0);
INSERT INTO oneq.group_members VALUES (547342894716531266, 4, '\x72756e6e696e67', 1, 0);
INSERT INTO oneq.group_members VALUES (547342894716531266, 5, '\x7265616479', 0, 0);
INSERT INTO oneq.group_members VALUES (547342894716531266, 6, '\x7265616479', 1, 0);
INSERT INTO oneq.message_groups VALUES (547342894716531266, '\x7265747279696e67', 1798684617419793);
INSERT INTO oneq.message_groups VALUES (547342894716531266, '\x72756e6e696e67', 1798684617455419);
INSERT INTO oneq.message_groups VALUES (547342894716531266, '\x7265616479', 1798684617494670);
INSERT INTO oneq.message_keys VALUES (998859071013853160, '\x717565756564', 1, 2, 1798684617231882);
INSERT INTO oneq.message_keys VALUES (998859071013853160, '\x7265706c616365', 3, 3, 1798684617231882);
INSERT INTO oneq.message_keys VALUES (998859071013853160, '\x77696e646f77', 2, 1, 2114303817231882);
INSERT INTO oneq.migrations VALUES ('records');
INSERT INTO oneq.migrations VALUES ('keys');
INSERT INTO oneq.migrations VALUES ('groups');
INSERT INTO oneq.records VALUES (629637854658814395, '\x73657474696e6773', 'configured', 5774387997346765055, '\x7b22617263686976655f666f725f6d73223a333630303030302c2267726f75705f636f6e63757272656e6379223a332c22706175736564223a747275652c22726174655f636f756e74223a372c22726174655f7065725f6d73223a36303030302c2274746c5f6d73223a3331353631393230303030307d');
INSERT INTO oneq.records VALUES (629637854658814395, '\x6d65746164617461', 'configured', 3751004806724006599, '\x7b226f776e6572223a22c3a97175697065227d');
INSERT INTO oneq.records VALUES (629637854658814395, '\x7363686564756c652f6c656170', 'configured', 1982214172110574198, '\x7b2263726f6e223a223020332032392032202a222c227a6f6e65223a224575726f70652f4265726c696e222c226d657373616765223a7b22626f6479223a2264476c6a61773d3d222c2268656164657273223a7b226b696e64223a227265706f7274227d2c226b6579223a227469636b222c2267726f7570223a227469636b73227d2c226e657874223a22323032382d30322d32395430323a30303a30305a227d');
INSERT INTO oneq.records VALUES (998859071013853160, '\x016b657973', 'keys', 1, '\x01');
INSERT INTO oneq.records VALUES (547342894716531266, '\x0167726f757073', 'groups', 1, '\x01');
INSERT INTO pgmq.meta VALUES ('configured', false, false, '2026-12-31 02:36:56.999908+00');
INSERT INTO pgmq.meta VALUES ('keys', false, false, '2026-12-31 02:36:57.106994+00');
INSERT INTO pgmq.meta VALUES ('groups', false, false, '2026-12-31 02:36:57.272516+00');
INSERT INTO pgmq.q_groups OVERRIDING SYSTEM VALUE VALUES (2, 0, '2026-12-31 02:36:57.422346+00', NULL, '2226-11-13 02:36:57.422346+00', '"retrying follower"', '{"oneq-body": "text:22a142c5:", "oneq-group": "retrying", "oneq-grouped": "1"}');
INSERT INTO pgmq.q_groups OVERRIDING SYSTEM VALUE VALUES (1, 1, '2026-12-31 02:36:57.422346+00', '2026-12-31 02:36:57.449517+00', '2036-12-31 02:36:57.453489+00', '"retrying head"', '{"oneq-ttl": "315619200000", "oneq-body": "text:2051ea60:", "oneq-note": "1:1:sample failure", "oneq-group": "retrying", "oneq-grouped": "1"}');
INSERT INTO pgmq.q_groups OVERRIDING SYSTEM VALUE VALUES (4, 0, '2026-12-31 02:36:57.462233+00', NULL, '2226-11-13 02:36:57.462233+00', '"running follower"', '{"oneq-body": "text:c2efccda:", "oneq-group": "running", "oneq-grouped": "1"}');
INSERT INTO pgmq.q_groups OVERRIDING SYSTEM VALUE VALUES (3, 1, '2026-12-31 02:36:57.462233+00', '2026-12-31 02:36:57.485708+00', '2036-12-31 02:36:57.485898+00', '"running head"', '{"oneq-ttl": "315619200000", "oneq-body": "text:123ef4a2:", "oneq-group": "running", "oneq-grouped": "1"}');
INSERT INTO pgmq.q_groups OVERRIDING SYSTEM VALUE VALUES (5, 0, '2026-12-31 02:36:57.500968+00', NULL, '2026-12-31 02:36:57.500968+00', '"ready head"', '{"oneq-ttl": "315619200000", "oneq-body": "text:47e4798b:", "oneq-group": "ready", "oneq-grouped": "1"}');
INSERT INTO pgmq.q_groups OVERRIDING SYSTEM VALUE VALUES (6, 0, '2026-12-31 02:36:57.500968+00', NULL, '2226-11-13 02:36:57.500968+00', '"ready follower"', '{"oneq-body": "text:96ee2c53:", "oneq-group": "ready", "oneq-grouped": "1"}');
INSERT INTO pgmq.q_keys OVERRIDING SYSTEM VALUE VALUES (2, 0, '2026-12-31 02:36:57.231882+00', NULL, '2026-12-31 02:36:57.231882+00', '""', '{"oneq-key": "queued", "oneq-body": "text:330b153b:"}');
INSERT INTO pgmq.q_keys OVERRIDING SYSTEM VALUE VALUES (3, 0, '2026-12-31 02:36:57.231882+00', NULL, '2026-12-31 02:36:57.231882+00', '""', '{"oneq-key": "replace", "oneq-body": "text:330b153b:", "oneq-key-mode": "replace"}');
SELECT pg_catalog.setval('oneq.group_pending_id_seq', 1, false);
SELECT pg_catalog.setval('pgmq.q_configured_msg_id_seq', 1, false);
SELECT pg_catalog.setval('pgmq.q_groups_msg_id_seq', 6, true);
SELECT pg_catalog.setval('pgmq.q_keys_msg_id_seq', 3, true);
ALTER TABLE ONLY oneq.group_members
    ADD CONSTRAINT group_members_pkey PRIMARY KEY (queue_id, message_id);
ALTER TABLE ONLY oneq.group_pending
    ADD CONSTRAINT group_pending_pkey PRIMARY KEY (id);
ALTER TABLE ONLY oneq.message_groups
    ADD CONSTRAINT message_groups_pkey PRIMARY KEY (queue_id, name);
ALTER TABLE ONLY oneq.message_keys
    ADD CONSTRAINT message_keys_pkey PRIMARY KEY (queue_id, name);
ALTER TABLE ONLY oneq.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (name);
ALTER TABLE ONLY oneq.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (queue_id, name);
ALTER TABLE ONLY oneq.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (queue_name);
ALTER TABLE ONLY pgmq.a_configured
    ADD CONSTRAINT a_configured_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.a_groups
    ADD CONSTRAINT a_groups_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.a_keys
    ADD CONSTRAINT a_keys_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.meta
    ADD CONSTRAINT meta_queue_name_key UNIQUE (queue_name);
ALTER TABLE ONLY pgmq.q_configured
    ADD CONSTRAINT q_configured_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.q_groups
    ADD CONSTRAINT q_groups_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.q_keys
    ADD CONSTRAINT q_keys_pkey PRIMARY KEY (msg_id);
CREATE INDEX group_members_lookup ON oneq.group_members USING btree (name, queue_id, follower, message_id) WHERE (follower >= 0);
CREATE INDEX group_pending_lookup ON oneq.group_pending USING btree (queue_id, due_at);
CREATE INDEX subscriptions_topic_idx ON oneq.subscriptions USING btree (topic);
CREATE INDEX archived_at_idx_configured ON pgmq.a_configured USING btree (archived_at);
CREATE INDEX archived_at_idx_groups ON pgmq.a_groups USING btree (archived_at);
CREATE INDEX archived_at_idx_keys ON pgmq.a_keys USING btree (archived_at);
CREATE INDEX q_configured_vt_idx ON pgmq.q_configured USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX q_groups_vt_idx ON pgmq.q_groups USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX q_keys_vt_idx ON pgmq.q_keys USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
