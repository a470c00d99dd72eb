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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.oneq_dest (
    dt_id bigint NOT NULL,
    dt_name character varying(255) NOT NULL,
    dt_queue boolean NOT NULL,
    dt_valid boolean NOT NULL,
    dt_lvid bigint NOT NULL,
    dt_dynamic boolean NOT NULL,
    dt_object bytea NOT NULL
);
CREATE TABLE public.oneq_dmsg (
    dm_id bigint NOT NULL,
    dm_status smallint NOT NULL,
    dm_lvid bigint DEFAULT 0 NOT NULL,
    mg_id bigint NOT NULL,
    ds_id bigint NOT NULL,
    dt_id bigint NOT NULL,
    dt_lvid bigint NOT NULL,
    dm_priority smallint NOT NULL,
    dm_size integer NOT NULL,
    dm_enqueued_at bigint NOT NULL,
    dm_visible_at bigint NOT NULL,
    dm_archived_at bigint DEFAULT 0 NOT NULL
);
ALTER TABLE public.oneq_dmsg ALTER COLUMN dm_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.oneq_dmsg_dm_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.oneq_dsub (
    ds_id bigint NOT NULL,
    ds_client_id character varying(255) NOT NULL,
    ds_name character varying(255) NOT NULL,
    ds_selector character varying(255) NOT NULL,
    ds_valid boolean NOT NULL,
    ds_lvid bigint NOT NULL,
    dt_id bigint NOT NULL,
    dt_lvid bigint NOT NULL,
    ds_total bigint NOT NULL
);
CREATE TABLE public.oneq_mesge (
    mg_id bigint NOT NULL,
    mg_type smallint NOT NULL,
    mg_length integer NOT NULL,
    mg_status smallint NOT NULL,
    mg_global_order_clock smallint DEFAULT 0 NOT NULL,
    mg_persistent boolean DEFAULT true NOT NULL,
    dt_id bigint NOT NULL,
    dt_lvid bigint NOT NULL,
    mg_header_length integer NOT NULL,
    mg_header_object bytea NOT NULL,
    mg_object bytea NOT NULL
);
ALTER TABLE public.oneq_mesge ALTER COLUMN mg_id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.oneq_mesge_mg_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.oneq_meta (
    server_name character varying(255) NOT NULL,
    version bigint NOT NULL
);
COMMENT ON TABLE public.oneq_meta IS 'oneq: only for a search_path that starts with this schema';
CREATE TABLE public.oneq_mq_group_members (
    queue_id bigint NOT NULL,
    message_id bigint NOT NULL,
    name bytea NOT NULL,
    follower smallint NOT NULL,
    held_until bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.oneq_mq_group_pending (
    id bigint NOT NULL,
    queue_id bigint NOT NULL,
    name bytea NOT NULL,
    message_id bigint NOT NULL,
    due_at bigint NOT NULL
);
ALTER TABLE public.oneq_mq_group_pending ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.oneq_mq_group_pending_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.oneq_mq_message_groups (
    queue_id bigint NOT NULL,
    name bytea NOT NULL,
    created_at bigint NOT NULL
);
CREATE TABLE public.oneq_mq_message_keys (
    queue_id bigint NOT NULL,
    name bytea NOT NULL,
    lifetime smallint DEFAULT 0 NOT NULL,
    message_id bigint DEFAULT 0 NOT NULL,
    expires_at bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.oneq_mq_migrations (
    name character varying(64) NOT NULL
);
CREATE TABLE public.oneq_mq_records (
    queue_id bigint NOT NULL,
    name bytea NOT NULL,
    queue_name text NOT NULL,
    version bigint NOT NULL,
    content bytea NOT NULL
);
INSERT INTO public.oneq_dest VALUES (2747312544802681838, 'configured', true, true, 2747312544802681839, true, '\x7b22637265617465645f6174223a313739383638343631393732313935367d');
INSERT INTO public.oneq_dest VALUES (1611212969636921971, 'keys', true, true, 1611212969636921972, true, '\x7b22637265617465645f6174223a313739383638343631393831343731327d');
INSERT INTO public.oneq_dest VALUES (1501314690476238403, 'groups', true, true, 1501314690476238404, true, '\x7b22637265617465645f6174223a313739383638343631393930373236397d');
INSERT INTO public.oneq_dmsg OVERRIDING SYSTEM VALUE VALUES (2, 2, 0, 2, 1611212969636921971, 1611212969636921971, 1611212969636921972, 0, 17, 1798684619844241, 1798684619844241, 0);
INSERT INTO public.oneq_dmsg OVERRIDING SYSTEM VALUE VALUES (3, 2, 0, 3, 1611212969636921971, 1611212969636921971, 1611212969636921972, 0, 40, 1798684619844241, 1798684619844241, 0);
INSERT INTO public.oneq_dmsg OVERRIDING SYSTEM VALUE VALUES (5, 2, 0, 5, 1501314690476238403, 1501314690476238403, 1501314690476238404, 0, 38, 1798684619964468, 8105884619964468, -62135596800000000);
INSERT INTO public.oneq_dmsg OVERRIDING SYSTEM VALUE VALUES (4, 2, 1, 4, -2, 1501314690476238403, 1501314690476238404, 0, 56, 1798684619964468, 2114303820016232, -62135596800000000);
INSERT INTO public.oneq_dmsg OVERRIDING SYSTEM VALUE VALUES (7, 2, 0, 7, 1501314690476238403, 1501314690476238403, 1501314690476238404, 0, 36, 1798684620030859, 8105884620030859, -62135596800000000);
INSERT INTO public.oneq_dmsg OVERRIDING SYSTEM VALUE VALUES (6, 2, 1, 6, 1501314690476238403, 1501314690476238403, 1501314690476238404, 0, 54, 1798684620030859, 2114303820039290, -62135596800000000);
INSERT INTO public.oneq_dmsg OVERRIDING SYSTEM VALUE VALUES (8, 2, 0, 8, 1501314690476238403, 1501314690476238403, 1501314690476238404, 0, 50, 1798684620050397, 1798684620050397, -62135596800000000);
INSERT INTO public.oneq_dmsg OVERRIDING SYSTEM VALUE VALUES (9, 2, 0, 9, 1501314690476238403, 1501314690476238403, 1501314690476238404, 0, 32, 1798684620050397, 8105884620050397, -62135596800000000);
INSERT INTO public.oneq_dsub VALUES (2747312544802681838, '', 'configured', '', true, 1, 2747312544802681838, 2747312544802681839, 0);
INSERT INTO public.oneq_dsub VALUES (2747312544802681839, '', 'configured', '', false, 0, 0, 0, 0);
INSERT INTO public.oneq_dsub VALUES (1611212969636921972, '', 'keys', '', false, 0, 0, 0, 0);
INSERT INTO public.oneq_dsub VALUES (1611212969636921971, '', 'keys', '', true, 1, 1611212969636921971, 1611212969636921972, 1);
INSERT INTO public.oneq_dsub VALUES (1501314690476238403, '', 'groups', '', true, 1, 1501314690476238403, 1501314690476238404, 0);
INSERT INTO public.oneq_dsub VALUES (1501314690476238404, '', 'groups', '', false, 0, 0, 0, 0);
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (2, 1, 0, 1, 0, true, 1611212969636921971, 1611212969636921972, 17, '\x016f6e65712d6b65790071756575656400', '\x');
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (3, 1, 0, 1, 0, true, 1611212969636921971, 1611212969636921972, 40, '\x016f6e65712d6b6579007265706c616365006f6e65712d6b65792d6d6f6465007265706c61636500', '\x');
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (4, 1, 13, 1, 0, true, 1501314690476238403, 1501314690476238404, 43, '\x016f6e65712d67726f7570007265747279696e67006f6e65712d74746c0033313536313932303030303000', '\x7265747279696e672068656164');
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (5, 1, 17, 1, 0, true, 1501314690476238403, 1501314690476238404, 21, '\x016f6e65712d67726f7570007265747279696e6700', '\x7265747279696e6720666f6c6c6f776572');
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (-4, 2, 14, 1, 0, true, 1501314690476238403, 1501314690476238404, 0, '\x', '\x73616d706c65206661696c757265');
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (6, 1, 12, 1, 0, true, 1501314690476238403, 1501314690476238404, 42, '\x016f6e65712d67726f75700072756e6e696e67006f6e65712d74746c0033313536313932303030303000', '\x72756e6e696e672068656164');
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (7, 1, 16, 1, 0, true, 1501314690476238403, 1501314690476238404, 20, '\x016f6e65712d67726f75700072756e6e696e6700', '\x72756e6e696e6720666f6c6c6f776572');
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (8, 1, 10, 1, 0, true, 1501314690476238403, 1501314690476238404, 40, '\x016f6e65712d67726f7570007265616479006f6e65712d74746c0033313536313932303030303000', '\x72656164792068656164');
INSERT INTO public.oneq_mesge OVERRIDING SYSTEM VALUE VALUES (9, 1, 14, 1, 0, true, 1501314690476238403, 1501314690476238404, 18, '\x016f6e65712d67726f757000726561647900', '\x726561647920666f6c6c6f776572');
INSERT INTO public.oneq_meta VALUES ('oneq', 1);
INSERT INTO public.oneq_mq_group_members VALUES (1501314690476238403, 4, '\x7265747279696e67', 0, 0);
INSERT INTO public.oneq_mq_group_members VALUES (1501314690476238403, 5, '\x7265747279696e67', 1, 0);
INSERT INTO public.oneq_mq_group_members VALUES (1501314690476238403, 6, '\x72756e6e696e67', 0, 0);
INSERT INTO public.oneq_mq_group_members VALUES (1501314690476238403, 7, '\x72756e6e696e67', 1, 0);
INSERT INTO public.oneq_mq_group_members VALUES (1501314690476238403, 8, '\x7265616479', 0, 0);
INSERT INTO public.oneq_mq_group_members VALUES (1501314690476238403, 9, '\x7265616479', 1, 0);
INSERT INTO public.oneq_mq_message_groups VALUES (1501314690476238403, '\x7265747279696e67', 1798684619968606);
INSERT INTO public.oneq_mq_message_groups VALUES (1501314690476238403, '\x72756e6e696e67', 1798684620030996);
INSERT INTO public.oneq_mq_message_groups VALUES (1501314690476238403, '\x7265616479', 1798684620050546);
INSERT INTO public.oneq_mq_message_keys VALUES (1611212969636921971, '\x77696e646f77', 2, 1, 2114303819885217);
INSERT INTO public.oneq_mq_message_keys VALUES (1611212969636921971, '\x717565756564', 1, 2, 1798684619885217);
INSERT INTO public.oneq_mq_message_keys VALUES (1611212969636921971, '\x7265706c616365', 3, 3, 1798684619885217);
INSERT INTO public.oneq_mq_migrations VALUES ('records');
INSERT INTO public.oneq_mq_migrations VALUES ('keys');
INSERT INTO public.oneq_mq_migrations VALUES ('groups');
INSERT INTO public.oneq_mq_records VALUES (2747312544802681838, '\x73657474696e6773', 'configured', 7922152735489397482, '\x7b22617263686976655f666f725f6d73223a333630303030302c2267726f75705f636f6e63757272656e6379223a332c22706175736564223a747275652c22726174655f636f756e74223a372c22726174655f7065725f6d73223a36303030302c2274746c5f6d73223a3331353631393230303030307d');
INSERT INTO public.oneq_mq_records VALUES (2747312544802681838, '\x6d65746164617461', 'configured', 6721050762582150574, '\x7b226f776e6572223a22c3a97175697065227d');
INSERT INTO public.oneq_mq_records VALUES (2747312544802681838, '\x7363686564756c652f6c656170', 'configured', 2238328173568198802, '\x7b2263726f6e223a223020332032392032202a222c227a6f6e65223a224575726f70652f4265726c696e222c226d657373616765223a7b22626f6479223a2264476c6a61773d3d222c2268656164657273223a7b226b696e64223a227265706f7274227d2c226b6579223a227469636b222c2267726f7570223a227469636b73227d2c226e657874223a22323032382d30322d32395430323a30303a30305a227d');
INSERT INTO public.oneq_mq_records VALUES (1611212969636921971, '\x016b657973', 'keys', 1, '\x01');
INSERT INTO public.oneq_mq_records VALUES (1501314690476238403, '\x0167726f757073', 'groups', 1, '\x01');
SELECT pg_catalog.setval('public.oneq_dmsg_dm_id_seq', 9, true);
SELECT pg_catalog.setval('public.oneq_mesge_mg_id_seq', 9, true);
SELECT pg_catalog.setval('public.oneq_mq_group_pending_id_seq', 1, false);
ALTER TABLE ONLY public.oneq_dest
    ADD CONSTRAINT oneq_dest_dt_id_key UNIQUE (dt_id);
ALTER TABLE ONLY public.oneq_dest
    ADD CONSTRAINT oneq_dest_pkey PRIMARY KEY (dt_name, dt_queue);
ALTER TABLE ONLY public.oneq_dmsg
    ADD CONSTRAINT oneq_dmsg_pkey PRIMARY KEY (dm_id);
ALTER TABLE ONLY public.oneq_dsub
    ADD CONSTRAINT oneq_dsub_pkey PRIMARY KEY (ds_id);
ALTER TABLE ONLY public.oneq_mesge
    ADD CONSTRAINT oneq_mesge_pkey PRIMARY KEY (mg_id);
ALTER TABLE ONLY public.oneq_meta
    ADD CONSTRAINT oneq_meta_pkey PRIMARY KEY (server_name);
ALTER TABLE ONLY public.oneq_mq_group_members
    ADD CONSTRAINT oneq_mq_group_members_pkey PRIMARY KEY (queue_id, message_id);
ALTER TABLE ONLY public.oneq_mq_group_pending
    ADD CONSTRAINT oneq_mq_group_pending_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.oneq_mq_message_groups
    ADD CONSTRAINT oneq_mq_message_groups_pkey PRIMARY KEY (queue_id, name);
ALTER TABLE ONLY public.oneq_mq_message_keys
    ADD CONSTRAINT oneq_mq_message_keys_pkey PRIMARY KEY (queue_id, name);
ALTER TABLE ONLY public.oneq_mq_migrations
    ADD CONSTRAINT oneq_mq_migrations_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.oneq_mq_records
    ADD CONSTRAINT oneq_mq_records_pkey PRIMARY KEY (queue_id, name);
CREATE INDEX oneq_dmsg_queue ON public.oneq_dmsg USING btree (dt_id, dt_lvid, dm_id);
CREATE INDEX oneq_dmsg_ready ON public.oneq_dmsg USING btree (dm_status, dt_lvid, dm_visible_at, dm_id);
CREATE INDEX oneq_dsub_topic ON public.oneq_dsub USING btree (dt_id);
CREATE INDEX oneq_mq_group_members_lookup ON public.oneq_mq_group_members USING btree (name, queue_id, follower, message_id) WHERE (follower >= 0);
CREATE INDEX oneq_mq_group_pending_lookup ON public.oneq_mq_group_pending USING btree (queue_id, due_at);
