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
CREATE TABLE oneq.subscriptions (
    queue_name text NOT NULL,
    queue_created_at timestamp with time zone NOT NULL,
    topic text NOT NULL,
    selector text NOT NULL,
    client_id text NOT NULL
);
COMMENT ON TABLE oneq.subscriptions IS 'oneq format 1';
CREATE TABLE pgmq.a_audit (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone DEFAULT now() NOT NULL,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.a_billing (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone DEFAULT now() NOT NULL,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.a_jobs (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone DEFAULT now() NOT NULL,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.a_jobs_dead (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone DEFAULT now() NOT NULL,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.a_parts (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone DEFAULT now() NOT NULL,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.a_parts_dead (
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
CREATE TABLE pgmq.q_audit (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
ALTER TABLE pgmq.q_audit ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_audit_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgmq.q_billing (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
ALTER TABLE pgmq.q_billing ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_billing_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgmq.q_jobs (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.q_jobs_dead (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
ALTER TABLE pgmq.q_jobs_dead ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_jobs_dead_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE pgmq.q_jobs ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_jobs_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgmq.q_parts (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
)
PARTITION BY RANGE (msg_id);
CREATE TABLE pgmq."q_parts$0" (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq."q_parts$1" (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq."q_parts$default" (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE pgmq.q_parts_dead (
    msg_id bigint NOT NULL,
    read_ct integer DEFAULT 0 NOT NULL,
    enqueued_at timestamp with time zone DEFAULT now() NOT NULL,
    last_read_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
ALTER TABLE pgmq.q_parts_dead ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_parts_dead_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE pgmq.q_parts ALTER COLUMN msg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgmq.q_parts_msg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE ONLY pgmq.q_parts ATTACH PARTITION pgmq."q_parts$0" FOR VALUES FROM ('0') TO ('1000000');
ALTER TABLE ONLY pgmq.q_parts ATTACH PARTITION pgmq."q_parts$1" FOR VALUES FROM ('1000000') TO ('2000000');
ALTER TABLE ONLY pgmq.q_parts ATTACH PARTITION pgmq."q_parts$default" DEFAULT;
INSERT INTO oneq.subscriptions VALUES ('billing', '2026-12-25 14:53:27.034542+00', 'orders', 'total > 100', 'sample');
INSERT INTO oneq.subscriptions VALUES ('audit', '2026-12-25 14:53:27.096828+00', 'orders', '', 'sample');
INSERT INTO pgmq.a_jobs VALUES (3, 1, '2026-12-25 14:53:26.66294+00', '2026-12-25 14:53:26.666927+00', '2026-12-25 14:53:26.670593+00', '2036-12-25 14:53:26.667057+00', '["archived"]', '{"clé": "é", "State": "archived"}');
INSERT INTO pgmq.a_parts VALUES (3, 1, '2026-12-25 14:53:27.011332+00', '2026-12-25 14:53:27.013352+00', '2026-12-25 14:53:27.016396+00', '2036-12-25 14:53:27.013607+00', '["archived"]', '{"clé": "é", "State": "archived"}');
INSERT INTO pgmq.meta VALUES ('jobs', false, false, '2026-12-25 14:53:26.21493+00');
INSERT INTO pgmq.meta VALUES ('parts', true, false, '2026-12-25 14:53:26.28108+00');
INSERT INTO pgmq.meta VALUES ('jobs_dead', false, false, '2026-12-25 14:53:26.361658+00');
INSERT INTO pgmq.meta VALUES ('parts_dead', false, false, '2026-12-25 14:53:26.705522+00');
INSERT INTO pgmq.meta VALUES ('billing', false, false, '2026-12-25 14:53:27.034542+00');
INSERT INTO pgmq.meta VALUES ('audit', false, false, '2026-12-25 14:53:27.096828+00');
INSERT INTO pgmq.q_audit OVERRIDING SYSTEM VALUE VALUES (1, 0, '2026-12-25 14:53:27.179573+00', NULL, '2026-12-25 14:53:27.179573+00', '"order of 4"', '{"total": "4", "oneq-body": "text:8b8b2a0:"}');
INSERT INTO pgmq.q_audit OVERRIDING SYSTEM VALUE VALUES (2, 0, '2026-12-25 14:53:27.19405+00', NULL, '2026-12-25 14:53:27.19405+00', '"order of 120"', '{"total": "120", "oneq-body": "text:eb6f505b:"}');
INSERT INTO pgmq.q_billing OVERRIDING SYSTEM VALUE VALUES (1, 0, '2026-12-25 14:53:27.19405+00', NULL, '2026-12-25 14:53:27.19405+00', '"order of 120"', '{"total": "120", "oneq-body": "text:eb6f505b:"}');
INSERT INTO pgmq.q_jobs OVERRIDING SYSTEM VALUE VALUES (4, 1, '2026-12-25 14:53:26.673985+00', '2026-12-25 14:53:26.675616+00', '2036-12-25 14:53:26.675935+00', '["leased"]', '{"clé": "é", "State": "leased"}');
INSERT INTO pgmq.q_jobs OVERRIDING SYSTEM VALUE VALUES (5, 0, '2026-12-25 14:53:26.677272+00', NULL, '2036-12-25 14:53:26.677272+00', '["delayed"]', '{"clé": "é", "State": "delayed"}');
INSERT INTO pgmq.q_jobs OVERRIDING SYSTEM VALUE VALUES (6, 0, '2026-12-25 14:53:26.678458+00', NULL, '2026-12-25 14:53:26.678458+00', '["ready"]', '{"clé": "é", "State": "ready", "oneq-priority": "low"}');
INSERT INTO pgmq.q_jobs OVERRIDING SYSTEM VALUE VALUES (7, 0, '2026-12-25 14:53:26.679112+00', NULL, '2026-12-25 14:53:26.679112+00', '["urgent"]', '{"clé": "é", "State": "urgent", "oneq-priority": "critical"}');
INSERT INTO pgmq.q_jobs OVERRIDING SYSTEM VALUE VALUES (8, 0, '2026-12-25 14:53:27.026997+00', NULL, '2026-12-25 14:53:27.026997+00', '""', '{"oneq-body": "text:330b153b:"}');
INSERT INTO pgmq.q_jobs OVERRIDING SYSTEM VALUE VALUES (9, 0, '2026-12-25 14:53:27.026997+00', NULL, '2026-12-25 14:53:27.026997+00', '"plain text"', '{"oneq-body": "text:26c4ac3c:"}');
INSERT INTO pgmq.q_jobs OVERRIDING SYSTEM VALUE VALUES (10, 0, '2026-12-25 14:53:27.026997+00', NULL, '2026-12-25 14:53:27.026997+00', '"AP8gYmluYXJ5"', '{"oneq-body": "base64:b3439bd7:"}');
INSERT INTO pgmq.q_jobs OVERRIDING SYSTEM VALUE VALUES (11, 0, '2026-12-25 14:53:27.026997+00', NULL, '2026-12-25 14:53:27.026997+00', '{"a": 2, "b": 1.0}', '{"oneq-body": "json:4b2146f7:0,0,18:{\"b\": 1.0,  \"a\":2}"}');
INSERT INTO pgmq.q_jobs_dead OVERRIDING SYSTEM VALUE VALUES (1, 0, '2026-12-25 14:53:26.394476+00', NULL, '2026-12-25 14:53:26.394476+00', '["dead"]', '{"clé": "é", "State": "dead", "oneq-failure": "{\"queue\":\"jobs\",\"id\":1,\"attempts\":1,\"failed_at\":\"2026-12-25T14:53:26.35649446Z\"}", "oneq-failure-error": "sample failure"}');
INSERT INTO pgmq."q_parts$0" VALUES (4, 1, '2026-12-25 14:53:27.019615+00', '2026-12-25 14:53:27.02149+00', '2036-12-25 14:53:27.021767+00', '["leased"]', '{"clé": "é", "State": "leased"}');
INSERT INTO pgmq."q_parts$0" VALUES (5, 0, '2026-12-25 14:53:27.023635+00', NULL, '2036-12-25 14:53:27.023635+00', '["delayed"]', '{"clé": "é", "State": "delayed"}');
INSERT INTO pgmq."q_parts$0" VALUES (6, 0, '2026-12-25 14:53:27.024599+00', NULL, '2026-12-25 14:53:27.024599+00', '["ready"]', '{"clé": "é", "State": "ready", "oneq-priority": "low"}');
INSERT INTO pgmq."q_parts$0" VALUES (7, 0, '2026-12-25 14:53:27.025878+00', NULL, '2026-12-25 14:53:27.025878+00', '["urgent"]', '{"clé": "é", "State": "urgent", "oneq-priority": "critical"}');
INSERT INTO pgmq.q_parts_dead OVERRIDING SYSTEM VALUE VALUES (1, 0, '2026-12-25 14:53:26.740486+00', NULL, '2026-12-25 14:53:26.740486+00', '["dead"]', '{"clé": "é", "State": "dead", "oneq-failure": "{\"queue\":\"parts\",\"id\":1,\"attempts\":1,\"failed_at\":\"2026-12-25T14:53:26.696889295Z\"}", "oneq-failure-error": "sample failure"}');
SELECT pg_catalog.setval('pgmq.q_audit_msg_id_seq', 2, true);
SELECT pg_catalog.setval('pgmq.q_billing_msg_id_seq', 1, true);
SELECT pg_catalog.setval('pgmq.q_jobs_dead_msg_id_seq', 1, true);
SELECT pg_catalog.setval('pgmq.q_jobs_msg_id_seq', 11, true);
SELECT pg_catalog.setval('pgmq.q_parts_dead_msg_id_seq', 1, true);
SELECT pg_catalog.setval('pgmq.q_parts_msg_id_seq', 7, true);
ALTER TABLE ONLY oneq.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (queue_name);
ALTER TABLE ONLY pgmq.a_audit
    ADD CONSTRAINT a_audit_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.a_billing
    ADD CONSTRAINT a_billing_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.a_jobs_dead
    ADD CONSTRAINT a_jobs_dead_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.a_jobs
    ADD CONSTRAINT a_jobs_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.a_parts_dead
    ADD CONSTRAINT a_parts_dead_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.a_parts
    ADD CONSTRAINT a_parts_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.meta
    ADD CONSTRAINT meta_queue_name_key UNIQUE (queue_name);
ALTER TABLE ONLY pgmq.q_audit
    ADD CONSTRAINT q_audit_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.q_billing
    ADD CONSTRAINT q_billing_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.q_jobs_dead
    ADD CONSTRAINT q_jobs_dead_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.q_jobs
    ADD CONSTRAINT q_jobs_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.q_parts
    ADD CONSTRAINT q_parts_pkey PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq."q_parts$0"
    ADD CONSTRAINT "q_parts$0_pkey" PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq."q_parts$1"
    ADD CONSTRAINT "q_parts$1_pkey" PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq."q_parts$default"
    ADD CONSTRAINT "q_parts$default_pkey" PRIMARY KEY (msg_id);
ALTER TABLE ONLY pgmq.q_parts_dead
    ADD CONSTRAINT q_parts_dead_pkey PRIMARY KEY (msg_id);
CREATE INDEX subscriptions_topic_idx ON oneq.subscriptions USING btree (topic);
CREATE INDEX archived_at_idx_audit ON pgmq.a_audit USING btree (archived_at);
CREATE INDEX archived_at_idx_billing ON pgmq.a_billing USING btree (archived_at);
CREATE INDEX archived_at_idx_jobs ON pgmq.a_jobs USING btree (archived_at);
CREATE INDEX archived_at_idx_jobs_dead ON pgmq.a_jobs_dead USING btree (archived_at);
CREATE INDEX archived_at_idx_parts ON pgmq.a_parts USING btree (archived_at);
CREATE INDEX archived_at_idx_parts_dead ON pgmq.a_parts_dead USING btree (archived_at);
CREATE INDEX q_audit_vt_idx ON pgmq.q_audit USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX q_billing_vt_idx ON pgmq.q_billing USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX q_jobs_dead_vt_idx ON pgmq.q_jobs_dead USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX q_jobs_vt_idx ON pgmq.q_jobs USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX q_parts_vt_idx ON ONLY pgmq.q_parts USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX "q_parts$0_case_vt_expr_idx" ON pgmq."q_parts$0" USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX "q_parts$1_case_vt_expr_idx" ON pgmq."q_parts$1" USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX "q_parts$default_case_vt_expr_idx" ON pgmq."q_parts$default" USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
CREATE INDEX q_parts_dead_vt_idx ON pgmq.q_parts_dead USING btree ((
CASE (headers ->> 'oneq-priority'::text)
    WHEN 'critical'::text THEN 1
    WHEN 'high'::text THEN 2
    WHEN 'low'::text THEN 4
    WHEN 'lowest'::text THEN 5
    ELSE 3
END), vt, ((msg_id + 0)));
ALTER INDEX pgmq.q_parts_vt_idx ATTACH PARTITION pgmq."q_parts$0_case_vt_expr_idx";
ALTER INDEX pgmq.q_parts_pkey ATTACH PARTITION pgmq."q_parts$0_pkey";
ALTER INDEX pgmq.q_parts_vt_idx ATTACH PARTITION pgmq."q_parts$1_case_vt_expr_idx";
ALTER INDEX pgmq.q_parts_pkey ATTACH PARTITION pgmq."q_parts$1_pkey";
ALTER INDEX pgmq.q_parts_vt_idx ATTACH PARTITION pgmq."q_parts$default_case_vt_expr_idx";
ALTER INDEX pgmq.q_parts_pkey ATTACH PARTITION pgmq."q_parts$default_pkey";
