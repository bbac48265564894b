SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.event_json(body text) RETURNS json
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (CASE WHEN ((strpos(body, '\u0000'::text) = 0) AND (strpos(body, '\ud'::text) = 0)) THEN body ELSE regexp_replace(replace(body, '\\'::text, '\u005c'::text), '\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..'::text, '\\ufffd'::text, 'g'::text) END)::json;
CREATE FUNCTION public.events_in_turn() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN PERFORM pg_advisory_xact_lock(6716103993317262506); RETURN NULL; END$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.admin_tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    token_hash text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL COLLATE pg_catalog."C",
    tenant text COLLATE pg_catalog."C",
    created double precision NOT NULL,
    created_by text NOT NULL COLLATE pg_catalog."C",
    expires double precision,
    revoked double precision
);
CREATE TABLE public.approvals (
    id text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    grant_id text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    created double precision NOT NULL,
    expires double precision NOT NULL,
    answered double precision,
    answered_by text COLLATE pg_catalog."C",
    comment text COLLATE pg_catalog."C",
    summary text NOT NULL COLLATE pg_catalog."C",
    sealed bytea NOT NULL
);
CREATE TABLE public.counters (
    key text NOT NULL COLLATE pg_catalog."C",
    grant_id text COLLATE pg_catalog."C",
    used bigint NOT NULL,
    level double precision NOT NULL,
    lent bigint NOT NULL,
    moment double precision NOT NULL
);
CREATE TABLE public.credential_switches (
    name text NOT NULL COLLATE pg_catalog."C",
    disabled_by text COLLATE pg_catalog."C",
    disabled_at double precision,
    name_only bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.events (
    "position" bigint NOT NULL,
    body text NOT NULL,
    hash bytea NOT NULL,
    seq bigint GENERATED ALWAYS AS (((public.event_json(body) ->> 'seq'::text))::bigint) STORED,
    event text GENERATED ALWAYS AS ("left"((public.event_json(body) ->> 'event'::text), 512)) STORED COLLATE pg_catalog."C",
    writer text GENERATED ALWAYS AS ("left"((public.event_json(body) ->> 'writer'::text), 512)) STORED COLLATE pg_catalog."C",
    "time" text GENERATED ALWAYS AS ("left"((public.event_json(body) ->> 'time'::text), 512)) STORED COLLATE pg_catalog."C",
    id text GENERATED ALWAYS AS ("left"((public.event_json(body) ->> 'id'::text), 512)) STORED COLLATE pg_catalog."C",
    tenant text GENERATED ALWAYS AS ("left"((public.event_json(body) ->> 'tenant'::text), 512)) STORED COLLATE pg_catalog."C",
    "grant" text GENERATED ALWAYS AS ("left"((public.event_json(body) ->> 'grant'::text), 512)) STORED COLLATE pg_catalog."C",
    host text GENERATED ALWAYS AS ("left"((public.event_json(body) ->> 'host'::text), 512)) STORED COLLATE pg_catalog."C",
    trace_id text GENERATED ALWAYS AS ("left"((public.event_json(body) ->> 'trace_id'::text), 512)) STORED COLLATE pg_catalog."C"
);
ALTER TABLE public.events ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.events_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.gateway_format (
    version integer NOT NULL
);
CREATE TABLE public.grant_labels (
    grant_id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.grant_version (
    n bigint NOT NULL
);
CREATE TABLE public.grants (
    id text NOT NULL COLLATE pg_catalog."C",
    tenant text COLLATE pg_catalog."C",
    policy text COLLATE pg_catalog."C",
    params text NOT NULL COLLATE pg_catalog."C",
    labels text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    created double precision NOT NULL,
    expires double precision NOT NULL,
    ended double precision,
    idle double precision,
    idle_since double precision NOT NULL,
    last_used double precision,
    source text COLLATE pg_catalog."C",
    identity text COLLATE pg_catalog."C",
    token_hash text NOT NULL COLLATE pg_catalog."C",
    idempotency text COLLATE pg_catalog."C",
    made_with text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    traceparent text COLLATE pg_catalog."C",
    suspended_by text COLLATE pg_catalog."C"
);
CREATE TABLE public.key_checks (
    name text NOT NULL,
    digest bytea NOT NULL
);
CREATE TABLE public.outbox (
    writer text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    created double precision NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL
);
CREATE TABLE public.refresh_tokens (
    key text NOT NULL COLLATE pg_catalog."C",
    sealed bytea,
    holder text COLLATE pg_catalog."C",
    held_until double precision,
    version bigint
);
CREATE TABLE public.repeats (
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    alive_until double precision NOT NULL,
    expires double precision NOT NULL,
    why text COLLATE pg_catalog."C",
    sealed bytea
);
CREATE VIEW public.requests AS
 SELECT d.id,
    d."time",
    d.tenant,
    d."grant",
    (COALESCE((public.event_json(d.body) ->> 'labels'::text), '{}'::text))::jsonb AS labels,
    (COALESCE((public.event_json(d.body) ->> 'params'::text), '{}'::text))::jsonb AS params,
    COALESCE((public.event_json(d.body) ->> 'client_address'::text)) AS client_address,
    COALESCE((public.event_json(d.body) ->> 'policy'::text)) AS policy,
    COALESCE((public.event_json(d.body) ->> 'policy_digest'::text)) AS policy_digest,
        CASE
            WHEN (NOT (COALESCE((public.event_json(o.body) ->> 'enforced'::text), (public.event_json(d.body) ->> 'enforced'::text)))::boolean) THEN 'report'::text
            ELSE COALESCE((public.event_json(o.body) ->> 'decision'::text), (public.event_json(d.body) ->> 'decision'::text))
        END AS decision,
    COALESCE((public.event_json(o.body) ->> 'reason'::text), (public.event_json(d.body) ->> 'reason'::text)) AS reason,
    COALESCE((public.event_json(o.body) ->> 'rule'::text), (public.event_json(d.body) ->> 'rule'::text)) AS rule,
    (COALESCE((public.event_json(o.body) ->> 'enforced'::text), (public.event_json(d.body) ->> 'enforced'::text)))::boolean AS enforced,
    COALESCE((public.event_json(d.body) ->> 'method'::text)) AS method,
    COALESCE((public.event_json(d.body) ->> 'scheme'::text)) AS scheme,
    d.host,
    (COALESCE((public.event_json(d.body) ->> 'port'::text)))::integer AS port,
    COALESCE((public.event_json(d.body) ->> 'path'::text)) AS path,
    (COALESCE((public.event_json(d.body) ->> 'query_keys'::text), '[]'::text))::jsonb AS query_keys,
    COALESCE((public.event_json(o.body) ->> 'address'::text)) AS address,
    COALESCE((public.event_json(d.body) ->> 'credential'::text)) AS credential,
    COALESCE((public.event_json(o.body) ->> 'credential_fingerprint'::text)) AS credential_fingerprint,
    (COALESCE((public.event_json(o.body) ->> 'status'::text), (public.event_json(d.body) ->> 'status'::text)))::integer AS status,
    (COALESCE((public.event_json(o.body) ->> 'bytes_up'::text)))::bigint AS bytes_up,
    (COALESCE((public.event_json(o.body) ->> 'bytes_down'::text)))::bigint AS bytes_down,
    (COALESCE((public.event_json(o.body) ->> 'duration_ms'::text)))::double precision AS duration_ms,
    (COALESCE((public.event_json(o.body) ->> 'redactions'::text)))::bigint AS redactions,
    COALESCE((public.event_json(d.body) ->> 'approval'::text)) AS approval,
    ((COALESCE((public.event_json(d.body) ->> 'details'::text), '{}'::text))::jsonb || (COALESCE((public.event_json(o.body) ->> 'details'::text), '{}'::text))::jsonb) AS details,
    d.trace_id,
        CASE d.event
            WHEN 'decision'::text THEN (1)::bigint
            ELSE (((public.event_json(d.body) -> 'details'::text) ->> 'count'::text))::bigint
        END AS count
   FROM (public.events d
     LEFT JOIN public.events o ON ((o."position" = ( SELECT e."position"
           FROM public.events e
          WHERE ((e.id = d.id) AND (e.event = 'outcome'::text))
         LIMIT 1))))
  WHERE ((d.event <> 'outcome'::text) AND (d.event = ANY (ARRAY['decision'::text, 'denials_counted'::text])));
CREATE TABLE public.tenant_switches (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    disabled_by text COLLATE pg_catalog."C",
    disabled_at double precision
);
INSERT INTO public.admin_tokens VALUES ('0663e8dfe21dfdb82cd3939f58792501', '308c3fce0dada2040b753660ad6fc18defa53a1ad895386e318501965953ccee', 'live', 'auditor', NULL, 1798701699.9644103, 'token:admin', 1798788099.9644103, NULL);
INSERT INTO public.admin_tokens VALUES ('0663e8dfe23566eb5bc48ca513aab1fb', 'cf8b76f929fd034a2cdab5f95551e2e6c999376aeee068693d893b997cd678a2', 'revoked', 'auditor', NULL, 1798701699.9704046, 'token:admin', 1798788099.9704046, 1798701699.9794407);
INSERT INTO public.approvals VALUES ('0663e8dff47b9b66b71e3433b4b3ff04', '2cfc692d6cdf0d8e0fae8b0fc1c11599910259f544f86e042261619f8be0f315', 'acme', '0663e8dfe137ee1eac35a590ebf4f2e1', 'pending', 1798701701.169797, 1798702602.1697216, NULL, NULL, NULL, '{"policy": "repair", "rule": "require_approval[0]", "message": null, "method": "DELETE", "url": "http://api.example.com/shop/pending", "credential": "api", "details": {}}', '\x019e58d59d39c5db46cbf37bf8fcdd1ff694f50cb4f0f9e675c34ecba1fd14952f351842d5fc74e62722dbf5e95644af9205a47907d7effe8809ac7fe041090a670bd6434946daca6db26862c1a5a72a65c5621ad9a7ab2871960772897aa151cf8f8a6d68df757b1a226bf4becdacc6e53bec1b02ffc344bc3e1263d8516a5d4893b07d1930683b888327f0f319ab5c60db339c875ef397cf60556cc3be7092a406b75fae4a48a9aab5468db7e5b95982247e49ebb1fbda26d8f170348ec3046f26c7fe62afa20634ecb27f8d967025dfa4f9a5f7a0212f96ea66eddfa0ba3e8e38562bd8d971a6b10cbc7ca428116837517b962825');
INSERT INTO public.approvals VALUES ('0663e8dfe511a0abf316f1c93f73999e', 'b967937b2515b42f2f998b9c383fa320ccfb004908b96a6b687087a18941ca92', 'acme', '0663e8dfe137ee1eac35a590ebf4f2e1', 'approved', 1798701700.1598973, 1798702602.1769032, 1798701702.1769032, 'token:admin', NULL, '{"policy": "repair", "rule": "require_approval[0]", "message": null, "method": "DELETE", "url": "http://api.example.com/shop/approved", "credential": "api", "details": {}}', '\x012d0fd2ae93a115679f457b20a42475b555450399d65869695f5dcca92dd24703656ba12eb91ed601e837f95cc7e6e2c38faffaf3d2d84370745ce4d55b1291684765756a5bca1dfa25707d2dd762f4f05a0ff64ac9700e50fa0ccbcbe775ea117d939afbf81d4244cefbc5fb73a6b71abb2d7b9dc29082628f2a6199b2dfd8efce39494add97820b748975e59551429915168cd0e135f0ea2bd83ea167496090082daab23ce4f7e3523c971fe86a8998c2118e4e00263e86a12a102a3f1256');
INSERT INTO public.counters VALUES ('["grant", "0663e8dfe137ee1eac35a590ebf4f2e1", "[\"policy\",\"repair\",\"rule\",\"search\"]", "requests"]', '0663e8dfe137ee1eac35a590ebf4f2e1', 1, 0, 0, 0);
INSERT INTO public.credential_switches VALUES ('api', NULL, NULL, 0);
INSERT INTO public.credential_switches VALUES ('old', 'token:admin', 1798701699.9861434, 0);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (7, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":3,"event":"grant_created","time":"2026-12-31T07:21:39.908733Z","actor":"token:admin","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","policy":"repair","params":{"repo":"shop"},"labels":{"run":"42"},"expires":"2027-01-01T07:21:39.905516Z","idle":null,"source":null,"identity":null}', '\xd98bfdcda58b702d0bff728428d3951efd9ffe083ade253fccd6e59fe63179b6', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (8, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":4,"event":"checkpoint","time":"2026-12-31T07:21:39.908733Z","final":false,"previous":"d98bfdcda58b702d0bff728428d3951efd9ffe083ade253fccd6e59fe63179b6","key":"bd94b54d5f6edb43","signature":"2cc35d8683e78c269c30bf758e1aba30743a94266aed8511d843ac0a6ee6ee847ec1c9c5a64fcf3ecf9602968abcb4e4041bf8ab40a84e75e5eb11bcd9b5d803"}', '\xdbc9f7a93cd71ed8f186f52d68fdd5014545e01a2a3f3806fadb34db8577f4a8', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (9, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":5,"event":"grant_created","time":"2026-12-31T07:21:39.918040Z","actor":"token:admin","tenant":"acme","grant":"0663e8dfe15f4bdb87aa8c9f16f3e240","policy":"repair","params":{"repo":"shop"},"labels":{"run":"42"},"expires":"2027-01-01T07:21:39.915594Z","idle":null,"source":null,"identity":null}', '\xd5327758167033fcb1e9a1095d9d9caf44965c7bc4aae6596709210b9a511df0', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (10, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":6,"event":"checkpoint","time":"2026-12-31T07:21:39.918040Z","final":false,"previous":"d5327758167033fcb1e9a1095d9d9caf44965c7bc4aae6596709210b9a511df0","key":"bd94b54d5f6edb43","signature":"c56587afc7460d07bea8ba06e44faf6efd3ff5a44ae1bf7d471e60373043345da770d5a938ed8637baae8bff86ad2493645a4c31032af81cc2256bc58c60e403"}', '\x5734a509b4c1100847d15a9ed1c861b84b4eba9c4626fb3e441ca3e28e6acddb', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (11, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":7,"event":"grant_created","time":"2026-12-31T07:21:39.925166Z","actor":"token:admin","tenant":"acme","grant":"0663e8dfe17a32f3b6dae4485e192ac5","policy":"repair","params":{"repo":"shop"},"labels":{"run":"42"},"expires":"2027-01-01T07:21:39.922481Z","idle":null,"source":null,"identity":null}', '\x22365a4beacf37143bc4f13a39ba9abfaa26dd0f25fad2619b6bfe6cd790be33', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (12, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":8,"event":"checkpoint","time":"2026-12-31T07:21:39.925166Z","final":false,"previous":"22365a4beacf37143bc4f13a39ba9abfaa26dd0f25fad2619b6bfe6cd790be33","key":"bd94b54d5f6edb43","signature":"22786468c786665db4fa507a6d0206afa0bfb3bf9e2d3455d14136026a9a639765250aecbbf524b58e87ac997a4cb5c6e73ec02c895ca923f898f14a790cba0d"}', '\x5cd0f03d034eea602cd7a5fcfa963d70d9c17e559bfbf93444d0b98e11b7aee5', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (13, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":9,"event":"grant_suspended","time":"2026-12-31T07:21:39.934224Z","actor":"token:admin","tenant":"acme","grant":"0663e8dfe15f4bdb87aa8c9f16f3e240"}', '\x56de059b2c89e6786b7e6d8108c455aae68f6988b96ca35512b9b65cef2ded96', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (14, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":10,"event":"checkpoint","time":"2026-12-31T07:21:39.934224Z","final":false,"previous":"56de059b2c89e6786b7e6d8108c455aae68f6988b96ca35512b9b65cef2ded96","key":"bd94b54d5f6edb43","signature":"eb4cb9d434627b05af532860ee5567d9c120b042c7cc295e2bd68785a5e4c6d7c4f2edb79accd644acfd8d51843fc6c364a8310cb4392d1ef68fe6ef306d0e00"}', '\xb8cd8583adc35adc5bff520e6cada7533fc25e0a80cd042530aec259dae86465', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (15, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":11,"event":"grant_revoked","time":"2026-12-31T07:21:39.940734Z","actor":"token:admin","tenant":"acme","grant":"0663e8dfe17a32f3b6dae4485e192ac5"}', '\x0a9e86b17228f1f7d4d132ea2ae03402a9a8edca8011bb838eacc0724a75fe5c', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (16, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":12,"event":"checkpoint","time":"2026-12-31T07:21:39.940734Z","final":false,"previous":"0a9e86b17228f1f7d4d132ea2ae03402a9a8edca8011bb838eacc0724a75fe5c","key":"bd94b54d5f6edb43","signature":"424da5dcdab0a66ef91f31062273b1097c2f1919126d644ac8b196828c80dfb67406456416ce9b41abb6f8ba44212daed30e06a750fa6d1f0d16c8f723e7eb01"}', '\x5f44e84434bfd0c6ef1240035776c783b666ebb5dc4ffcb71bc3bc5ba4f92d20', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (17, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":13,"event":"token_created","time":"2026-12-31T07:21:39.967802Z","actor":"token:admin","tenant":null,"grant":null,"token_id":"0663e8dfe21dfdb82cd3939f58792501","name":"live","role":"auditor","expires":"2027-01-01T07:21:39.964410Z"}', '\x99889f9e44a001ca6c5216581aabea062c5795e6d8574ececb06683e24f08f6b', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (18, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":14,"event":"checkpoint","time":"2026-12-31T07:21:39.967802Z","final":false,"previous":"99889f9e44a001ca6c5216581aabea062c5795e6d8574ececb06683e24f08f6b","key":"bd94b54d5f6edb43","signature":"7921b8c034ebd50d9daae33fa437ddf4038c4413b178446d7b0299c5d5f05d74eccf58409e1c5d153f2955906513bb870ce62a7ffafa4e9d63a36b0832eb1704"}', '\x63a435ba624da409e19d39362894bf09e9a24f00b2d4d37797859dc9f2d8f227', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (19, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":15,"event":"token_created","time":"2026-12-31T07:21:39.972307Z","actor":"token:admin","tenant":null,"grant":null,"token_id":"0663e8dfe23566eb5bc48ca513aab1fb","name":"revoked","role":"auditor","expires":"2027-01-01T07:21:39.970404Z"}', '\xd6dc43e39601fc1040a4966505b00122dc05bb5f677565760c93eaab3d474911', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (20, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":16,"event":"checkpoint","time":"2026-12-31T07:21:39.972307Z","final":false,"previous":"d6dc43e39601fc1040a4966505b00122dc05bb5f677565760c93eaab3d474911","key":"bd94b54d5f6edb43","signature":"6b84b5564b0395347da602b25295bdac67e1413acb8cf3a10e4cb3c3955789c096488cf305ee6d8dc2dede29724669986c4efd290e9fa87d661ed9e422e5e80c"}', '\x6c21668a3a2b2ff07ba09c805c87f3083fafa2c7f4ed5324a7b8d68db6801b59', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (21, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":17,"event":"token_revoked","time":"2026-12-31T07:21:39.980160Z","actor":"token:admin","tenant":null,"grant":null,"token_id":"0663e8dfe23566eb5bc48ca513aab1fb","name":"revoked","role":"auditor","expires":"2027-01-01T07:21:39.970404Z"}', '\x9be087a38aa19b3c6e42fa898364788cb2d29ddcd4fc4c7b3203f5acb77fa9ad', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (22, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":18,"event":"checkpoint","time":"2026-12-31T07:21:39.980160Z","final":false,"previous":"9be087a38aa19b3c6e42fa898364788cb2d29ddcd4fc4c7b3203f5acb77fa9ad","key":"bd94b54d5f6edb43","signature":"ef199b8b2b354e3992b40c3303763e9b07843bf7725b752a5b5edb99ccd58cc16ddc49dce56072561223e635a3544e95840bfcf2f0a9314afc9000d56ea0ee05"}', '\x7873157620b9f7a19aea047e89bdc0e974b1040b344f7ea745b248afa8901371', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (23, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":19,"event":"credential_disabled","time":"2026-12-31T07:21:39.987193Z","actor":"token:admin","tenant":null,"grant":null,"credential":"old"}', '\xb3b3266847ee88b3a8341ac8b756ba35c9c02059c5d4e2c78ff5580cbf3710a4', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (24, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":20,"event":"checkpoint","time":"2026-12-31T07:21:39.987193Z","final":false,"previous":"b3b3266847ee88b3a8341ac8b756ba35c9c02059c5d4e2c78ff5580cbf3710a4","key":"bd94b54d5f6edb43","signature":"acb72495d5291b43a6eb3f885e07a54a5768acec7c0f3a8790aebaaa3752801b08e497b1b7ea3716fd20ef85ec71c180e13153338628b88fbec87c3a51570f06"}', '\x6a806c09b94e4014788a579e659c8bbf8125b4b8ec499de798bfcee61e1d93d0', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (25, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":21,"event":"tenant_frozen","time":"2026-12-31T07:21:40.106552Z","actor":"token:admin","tenant":"frozen","grant":null}', '\xfed537a6f325f991a3f76d80ff56e66d8719745d208619240a377d157b0fe28a', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (26, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":22,"event":"checkpoint","time":"2026-12-31T07:21:40.106552Z","final":false,"previous":"fed537a6f325f991a3f76d80ff56e66d8719745d208619240a377d157b0fe28a","key":"bd94b54d5f6edb43","signature":"f0267af16e68695aad7c76685aa7c7b218835546b9312a97e75308d0d708b46d867665b5dc8b3f36a61dd9048f36305471bc7a5bfc42628655aec56f5d147002"}', '\xf8872a041f632af8e8023cfb1dc40a4cb882dbe569ec9f8c242bfe44cfd3c0f2', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (34, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":23,"event":"approval_requested","time":"2026-12-31T07:21:40.160690Z","actor":"grant:0663e8dfe137ee1eac35a590ebf4f2e1","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","approval":"0663e8dfe511a0abf316f1c93f73999e","rule":"require_approval[0]","method":"DELETE","url":"http://api.example.com/shop/approved"}', '\x3c3ed0b519c9c3caedf00ffc820ca747d4354cab4b131842c84d26642e6b96e2', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (35, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":24,"event":"checkpoint","time":"2026-12-31T07:21:40.160690Z","final":false,"previous":"3c3ed0b519c9c3caedf00ffc820ca747d4354cab4b131842c84d26642e6b96e2","key":"bd94b54d5f6edb43","signature":"4d7752fe83ae96d1ed52f87b7aeb489797bfa8105cbcebf0b1b2870e8aa02fb2dc84206b143df5bb6f4fe3d54620651b13730812f2ebc89b874c57605bb9590f"}', '\x714e0faa2fd2eaa271218e7dd73c3beb80f42f687e30505101efd5570a745cbf', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (37, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":25,"event":"approval_requested","time":"2026-12-31T07:21:41.170226Z","actor":"grant:0663e8dfe137ee1eac35a590ebf4f2e1","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","approval":"0663e8dff47b9b66b71e3433b4b3ff04","rule":"require_approval[0]","method":"DELETE","url":"http://api.example.com/shop/pending"}', '\xf2c896d922a25df9090b15ffaad3593dd7332a84e84cc1b19b315cea776405da', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (38, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":26,"event":"checkpoint","time":"2026-12-31T07:21:41.170226Z","final":false,"previous":"f2c896d922a25df9090b15ffaad3593dd7332a84e84cc1b19b315cea776405da","key":"bd94b54d5f6edb43","signature":"6b61f71e85050bb42da5b47c7f031ca6420bcebf00ed8a7b5a0b6ad3e1b2b9fa749cb0d6b6e32797417553aacddf5a971e26044de6beea0884e0aa49c8e67b00"}', '\x21aabf050288d7f2c688e1be8de45e572de607f1d21d4ceb075eabce0523f599', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (27, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":5,"event":"decision","time":"2026-12-31T07:21:40.134346Z","id":"0663e8dfe4b4a5c33769d8016fc1eaae","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","policy":"repair","policy_digest":"sha256:17c233775b2cd5f2a7a5fbd06d4f1bbcf6051794534eed5bf338cc6102e2d64f","labels":{"run":"42"},"params":{"repo":"shop"},"client_address":"127.0.0.1","decision":"allow","reason":"allowed","method":"GET","enforced":true,"scheme":"http","host":"api.example.com","port":80,"path":"/shop/readme","rule":"repo","credential":"api"}', '\xb26800f48820e329f76d5f5cb3d2265bf6c0362ff0d2335dd92823b9c2e92bba', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (28, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":6,"event":"outcome","time":"2026-12-31T07:21:40.137924Z","id":"0663e8dfe4b4a5c33769d8016fc1eaae","bytes_up":0,"bytes_down":162,"duration_ms":3.824,"redactions":1,"address":"127.0.0.1","credential_fingerprint":"741e16226c6f6014","status":200}', '\x76d88d40f14c8abc95ef972ec857d4aaf3d8afd513e93ffe8e6ab99e74dd3ab3', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (29, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":7,"event":"decision","time":"2026-12-31T07:21:40.139454Z","id":"0663e8dfe4c726ac8a1dfeddb9303be1","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","policy":"repair","policy_digest":"sha256:17c233775b2cd5f2a7a5fbd06d4f1bbcf6051794534eed5bf338cc6102e2d64f","labels":{"run":"42"},"params":{"repo":"shop"},"client_address":"127.0.0.1","decision":"deny","reason":"no_matching_rule","method":"GET","enforced":true,"scheme":"http","host":"api.example.com","port":80,"path":"/payroll/readme","status":403,"details":{"detail":"No rule allows this request to http://api.example.com. The nearest, repo, needs a path that matches /shop/**. If the task needs it, ask the policy''s owner to allow it; the same request will be denied again."}}', '\x5385c44a13b5391ecbad80321d6a5fc44c7da00c69e2620ed0f7d91dc9690543', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (30, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":8,"event":"decision","time":"2026-12-31T07:21:40.145628Z","id":"0663e8dfe4d94600132e0baaf951ee4a","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","policy":"repair","policy_digest":"sha256:17c233775b2cd5f2a7a5fbd06d4f1bbcf6051794534eed5bf338cc6102e2d64f","labels":{"run":"42"},"params":{"repo":"shop"},"client_address":"127.0.0.1","decision":"allow","reason":"allowed","method":"GET","enforced":true,"scheme":"http","host":"api.example.com","port":80,"path":"/search","rule":"search"}', '\x5a66ab4c5e0f94971059f6aa4e58571e73c4685cf97ddca43a89105e10523b88', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (31, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":9,"event":"outcome","time":"2026-12-31T07:21:40.147505Z","id":"0663e8dfe4d94600132e0baaf951ee4a","bytes_up":0,"bytes_down":103,"duration_ms":4.033,"redactions":0,"address":"127.0.0.1","status":200}', '\x566cd203305c5c04c5fd90a6d8a3e1e9382e8b1d73210deb730d6e99716e261f', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (32, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":10,"event":"decision","time":"2026-12-31T07:21:40.151201Z","id":"0663e8dfe4ebca0999a3bb84fafeffb0","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","policy":"repair","policy_digest":"sha256:17c233775b2cd5f2a7a5fbd06d4f1bbcf6051794534eed5bf338cc6102e2d64f","labels":{"run":"42"},"params":{"repo":"shop"},"client_address":"127.0.0.1","decision":"allow","reason":"allowed","method":"POST","enforced":true,"scheme":"http","host":"api.example.com","port":80,"path":"/pulls","rule":"pulls"}', '\xdf7f58f689241df812a0526e1e6d2d1971f34fae78fc82fde7e74eb341120769', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (33, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":11,"event":"outcome","time":"2026-12-31T07:21:40.156488Z","id":"0663e8dfe4ebca0999a3bb84fafeffb0","bytes_up":14,"bytes_down":17,"duration_ms":8.289,"redactions":0,"address":"127.0.0.1","status":200}', '\x800540014ca9e48be7e9f020c77c7713bad7f35fffdd13ca75b0e6c1178d96ed', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (36, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":12,"event":"decision","time":"2026-12-31T07:21:41.155891Z","id":"0663e8dfe5055d32db375a267de00152","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","policy":"repair","policy_digest":"sha256:17c233775b2cd5f2a7a5fbd06d4f1bbcf6051794534eed5bf338cc6102e2d64f","labels":{"run":"42"},"params":{"repo":"shop"},"client_address":"127.0.0.1","decision":"deny","reason":"approval_timeout","method":"DELETE","enforced":true,"scheme":"http","host":"api.example.com","port":80,"path":"/shop/approved","rule":"require_approval[0]","approval":"0663e8dfe511a0abf316f1c93f73999e","status":403,"details":{"detail":"nobody approved this request within 1 s; send the same request again to go on waiting"}}', '\x2907404627de2aafd806f916fd1298d0825a98b8e8fc13ddeb4e46434e68d4d8', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (39, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":13,"event":"decision","time":"2026-12-31T07:21:42.162725Z","id":"0663e8dff4626a763328989c16942f4c","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","policy":"repair","policy_digest":"sha256:17c233775b2cd5f2a7a5fbd06d4f1bbcf6051794534eed5bf338cc6102e2d64f","labels":{"run":"42"},"params":{"repo":"shop"},"client_address":"127.0.0.1","decision":"deny","reason":"approval_timeout","method":"DELETE","enforced":true,"scheme":"http","host":"api.example.com","port":80,"path":"/shop/pending","rule":"require_approval[0]","approval":"0663e8dff47b9b66b71e3433b4b3ff04","status":403,"details":{"detail":"nobody approved this request within 1 s; send the same request again to go on waiting"}}', '\x09d81d8bfc6c1f74a25ba10c944580982c4f0e9d9f9d51a5f572ff5b9451812e', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (43, '{"schema":1,"writer":"0663e8dfcb1547963374a4ade392c490","seq":14,"event":"checkpoint","time":"2026-12-31T07:21:42.343350Z","final":true,"previous":"09d81d8bfc6c1f74a25ba10c944580982c4f0e9d9f9d51a5f572ff5b9451812e","key":"bd94b54d5f6edb43","signature":"c5def0c023f7d7483b5e21617073e2d30ab4a88b3962eabe551bbe0a03a4e5918954e634c4ed327c99b29c3d1de3ab8b89f74184bf48e7bfe1c55bf6cf955006"}', '\x6ebfd79a1592ef057961eeeb548a93193ac7f7d6e3d7373c64755efae380542a', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (40, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":27,"event":"approval_approved","time":"2026-12-31T07:21:42.177746Z","actor":"token:admin","tenant":"acme","grant":"0663e8dfe137ee1eac35a590ebf4f2e1","approval":"0663e8dfe511a0abf316f1c93f73999e","comment":null}', '\x31d6519a4174f66ab13761462645b38a14e530c2e549a9ec8f3c7302c3a46cac', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (41, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":28,"event":"checkpoint","time":"2026-12-31T07:21:42.177746Z","final":false,"previous":"31d6519a4174f66ab13761462645b38a14e530c2e549a9ec8f3c7302c3a46cac","key":"bd94b54d5f6edb43","signature":"79d21da4fc2e558af72187323b233d4935c7b6c219c12ce89e67a65423e6005d418a6d1a957269a922320bece947fd9933802bac2de09b74e20beebc73f3ab07"}', '\x6e515366006912c75e87941d53c8e209a651f18a4b5a50fe6144d24b2bce82eb', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (42, '{"schema":1,"writer":"0663e8dfd1b2083e2e2831ee924de3cc","seq":29,"event":"checkpoint","time":"2026-12-31T07:21:42.333898Z","final":true,"previous":"6e515366006912c75e87941d53c8e209a651f18a4b5a50fe6144d24b2bce82eb","key":"bd94b54d5f6edb43","signature":"46bc45065236b0b972fcb5c2e401d287df39be5207f019b0b39c6d3da902baca48ffde7cb8cfa0461d497380830629a76d7b38c5875a2f559db0666cd8526d0d"}', '\x119f31bc293dec47ccf9203d5e9a4968351b97af33b6c017d2552d2681310998', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (44, '{"schema":1,"writer":"prune","seq":1,"event":"prune_started","time":"2026-12-31T07:21:42.833418Z","actor":"user:root","before":"2026-12-31T07:21:39.903517Z","log":"0c61765f4012af2a46da0def84e6d2c63f8f6c6f71242ba9b7e1d1e64c360550","through":6,"count":6,"digest":"5b8444ab13751fd6fb8b79e6648baa88c9720d7eab25abb36a6cea885d89f8f9","newest":"2026-12-31T07:21:38.903050Z","heads":{"0663e8dfcb1547963374a4ade392c490":[4,"a0f6ece40680f29335893ffb2221231d36abe26b1443f1c39eaadbad49fb7c76",4,1,false],"0663e8dfd1b2083e2e2831ee924de3cc":[2,"8aec147709759a50135c3f91eb2ba859c72058dd4385a0ea09cda039ab6f4a33",6,2,false]},"previous":"0000000000000000000000000000000000000000000000000000000000000000","key":"bd94b54d5f6edb43","signature":"e4f69a2ce1443c8c6d3594f5b358bbbaa7684753b2ab31ecca87952f04adb40c389a0a7d6614872ff9578f7623a3d5f4cde29aaab998d5af8afc6b0815493e06"}', '\x2f64a9da0c2423aeaa8f040e659a3ba76b3c4a5020921e85620bcf55e8e8f967', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.events OVERRIDING SYSTEM VALUE VALUES (45, '{"schema":1,"writer":"prune","seq":2,"event":"prune_finished","time":"2026-12-31T07:21:42.858449Z","actor":"user:root","before":"2026-12-31T07:21:39.903517Z","log":"0c61765f4012af2a46da0def84e6d2c63f8f6c6f71242ba9b7e1d1e64c360550","through":6,"count":6,"digest":"5b8444ab13751fd6fb8b79e6648baa88c9720d7eab25abb36a6cea885d89f8f9","newest":"2026-12-31T07:21:38.903050Z","heads":{"0663e8dfcb1547963374a4ade392c490":[4,"a0f6ece40680f29335893ffb2221231d36abe26b1443f1c39eaadbad49fb7c76",4,1,false],"0663e8dfd1b2083e2e2831ee924de3cc":[2,"8aec147709759a50135c3f91eb2ba859c72058dd4385a0ea09cda039ab6f4a33",6,2,false]},"previous":"2f64a9da0c2423aeaa8f040e659a3ba76b3c4a5020921e85620bcf55e8e8f967","key":"bd94b54d5f6edb43","signature":"5df6e3c05cdecb69d211be45cbceabfde43534e03b52318b87046dcf2134d0f0b5c94386fd13a7e15603a36b8a9d88f74b231a45564fd7f81ddd941cb63e970b"}', '\x8571fd416b7cc918af5076b1c85addcc30e92e370ac824a4838c9c50a83d62ea', DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT);
INSERT INTO public.gateway_format VALUES (7);
INSERT INTO public.grant_labels VALUES ('0663e8dfd165f58a221b8cf68c547ddd', 'run', '42');
INSERT INTO public.grant_labels VALUES ('0663e8dfe137ee1eac35a590ebf4f2e1', 'run', '42');
INSERT INTO public.grant_labels VALUES ('0663e8dfe15f4bdb87aa8c9f16f3e240', 'run', '42');
INSERT INTO public.grant_labels VALUES ('0663e8dfe17a32f3b6dae4485e192ac5', 'run', '42');
INSERT INTO public.grant_version VALUES (6);
INSERT INTO public.grants VALUES ('0663e8dfd165f58a221b8cf68c547ddd', 'acme', 'repair', '{"repo": "shop"}', '{"run": "42"}', 'active', 1798701698.868721, 1798788098.868721, NULL, NULL, 1798701698.8956194, 1798701698.8956194, NULL, NULL, '3dae66b38bb02e3bc006a9268363d9e71303be3e5414ad3ea1d7942d31a80d90', NULL, '8babc59127bbedf3db163d4d855fab598969b357ddcad97fbba6a0cff0e1f13c', 1, NULL, NULL);
INSERT INTO public.grants VALUES ('0663e8dfe15f4bdb87aa8c9f16f3e240', 'acme', 'repair', '{"repo": "shop"}', '{"run": "42"}', 'suspended', 1798701699.9155943, 1798788099.9155943, NULL, NULL, 1798701699.9333205, NULL, NULL, NULL, '2420bda3d5eb8284548ccbd271598fad1d0f190ce62a1af329c466b51fd05018', NULL, '8babc59127bbedf3db163d4d855fab598969b357ddcad97fbba6a0cff0e1f13c', 5, NULL, 'admin');
INSERT INTO public.grants VALUES ('0663e8dfe17a32f3b6dae4485e192ac5', 'acme', 'repair', '{"repo": "shop"}', '{"run": "42"}', 'revoked', 1798701699.922481, 1798788099.922481, 1798701699.9399424, NULL, 1798701699.9399424, NULL, NULL, NULL, '6bf59b79b053da8ef7908264e578f2d2457a3c248691afaff114c341dbfa23ea', NULL, '8babc59127bbedf3db163d4d855fab598969b357ddcad97fbba6a0cff0e1f13c', 6, NULL, NULL);
INSERT INTO public.grants VALUES ('0663e8dfe137ee1eac35a590ebf4f2e1', 'acme', 'repair', '{"repo": "shop"}', '{"run": "42"}', 'active', 1798701699.9055161, 1798788099.9055161, NULL, NULL, 1798701700.5159469, 1798701700.5159469, NULL, NULL, 'f3d6222871423d3af1a1da6af23e7544eb4ce0800b66db8cd9560d4f8638c09d', NULL, '8babc59127bbedf3db163d4d855fab598969b357ddcad97fbba6a0cff0e1f13c', 2, NULL, NULL);
INSERT INTO public.key_checks VALUES ('sealing.key', '\xdc166bc0b89630f4385529ee793941c9c76fbd181effdb034c2cda53222094d5');
INSERT INTO public.key_checks VALUES ('fingerprint.key', '\x5cd2360c900d3106432b8213de74340ab2099194c40483b6d0da22a4cc26930b');
INSERT INTO public.key_checks VALUES ('audit.key', '\x6235e5f145e9511ac186a38e71b3603127ca5f4c12c28f338c71da981114bc8c');
INSERT INTO public.repeats VALUES ('7519efd41557a44cbece1c89a3b76d686393a64c0321b44023ed3081c4b07a67', '7519efd41557a44cbece1c89a3b76d686393a64c0321b44023ed3081c4b07a67', '0663e8dfe4ebca0999a3bb84fafeffb0', 'kept', 1798701710.152875, 1798705300.155446, NULL, '\x01acb016432d33a57cd525235ad711ceb37ce676711cd5fddc395f604337f624712681d9e666e8f53f949ae5023c1eb7248d13b092e63966473fc002d98442d1a30f4b9bd25fcf77cde90f06b817508629e4e147a4bf46d0980c86bfc708f9ba7b654335576fe7b514ee4b99ca640d30a4b72f2a50c13724ea10ec8ad71c2ddcd213a4dba544e3d8e9da9212cc7d11aa66206da1594d2797336a6197889d28644f6fafb9200469fea4ba');
INSERT INTO public.tenant_switches VALUES ('frozen', '', 'token:admin', 1798701700.1053693);
SELECT pg_catalog.setval('public.events_position_seq', 45, true);
ALTER TABLE ONLY public.admin_tokens
    ADD CONSTRAINT admin_tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.admin_tokens
    ADD CONSTRAINT admin_tokens_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.credential_switches
    ADD CONSTRAINT credential_switches_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.grant_labels
    ADD CONSTRAINT grant_labels_pkey PRIMARY KEY (grant_id, name);
ALTER TABLE ONLY public.grant_version
    ADD CONSTRAINT grant_version_pkey PRIMARY KEY (n);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_idempotency_key UNIQUE (idempotency);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.key_checks
    ADD CONSTRAINT key_checks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (writer, seq);
ALTER TABLE ONLY public.refresh_tokens
    ADD CONSTRAINT refresh_tokens_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.repeats
    ADD CONSTRAINT repeats_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.tenant_switches
    ADD CONSTRAINT tenant_switches_pkey PRIMARY KEY (tenant, name);
CREATE INDEX approvals_grant ON public.approvals USING btree (grant_id, state);
CREATE INDEX approvals_hash ON public.approvals USING btree (hash);
CREATE INDEX approvals_state ON public.approvals USING btree (state, expires);
CREATE INDEX approvals_tenant ON public.approvals USING btree (tenant, id);
CREATE INDEX events_amended ON public.events USING btree (id, event) WHERE ((event = 'outcome'::text) AND (body ~~ '%"reason":%'::text));
CREATE UNIQUE INDEX events_chain ON public.events USING btree (writer, seq);
CREATE INDEX events_counted ON public.events USING btree ("time") WHERE (event = 'denials_counted'::text);
CREATE INDEX events_grant ON public.events USING btree ("grant", "time") WHERE ("grant" IS NOT NULL);
CREATE INDEX events_host ON public.events USING btree (host, "time") WHERE (host IS NOT NULL);
CREATE INDEX events_id ON public.events USING btree (id, event) WHERE (id IS NOT NULL);
CREATE INDEX events_other ON public.events USING btree ("time") WHERE (event <> ALL (ARRAY['decision'::text, 'outcome'::text, 'denials_counted'::text, 'checkpoint'::text]));
CREATE INDEX events_tenant ON public.events USING btree (tenant, "time") WHERE (tenant IS NOT NULL);
CREATE INDEX events_time ON public.events USING btree ("time") WHERE (event <> 'outcome'::text);
CREATE INDEX events_trace ON public.events USING btree (trace_id, "time") WHERE (trace_id IS NOT NULL);
CREATE INDEX grant_labels_value ON public.grant_labels USING btree (name, value);
CREATE INDEX grants_ended ON public.grants USING btree (ended) WHERE (ended IS NOT NULL);
CREATE INDEX grants_expires ON public.grants USING btree (expires) WHERE (state = ANY (ARRAY['active'::text, 'suspended'::text]));
CREATE INDEX grants_identity ON public.grants USING btree (identity, version) WHERE (identity IS NOT NULL);
CREATE INDEX grants_idle ON public.grants USING btree (((idle_since + idle))) WHERE ((state = 'active'::text) AND (idle IS NOT NULL));
CREATE INDEX grants_tenant ON public.grants USING btree (tenant, id);
CREATE INDEX grants_version ON public.grants USING btree (version);
CREATE INDEX repeats_expires ON public.repeats USING btree (expires);
CREATE TRIGGER in_turn BEFORE INSERT ON public.events FOR EACH STATEMENT EXECUTE FUNCTION public.events_in_turn();
