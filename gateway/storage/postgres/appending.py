"""The audit log in PostgreSQL, for gateways whose role can do nothing but append to it.

The role has no right on any table, only on two functions. They are all that such a gateway knows of
the database, so it works with tables of any format that keeps them. A released function never
changes its meaning: a new one gets the next number.
"""

from contextlib import closing

from psycopg import sql

from gateway.storage.database_url import DatabaseUrl
from gateway.storage.errors import StoreError
from gateway.storage.postgres.connection import PostgresPool, Session, lock_key
from gateway.storage.postgres.migrations import migrate
from gateway.storage.postgres.store import PRUNED, PostgresStore

_TIMEOUT = 60.0
_AS_OWNER = "SECURITY DEFINER SET search_path = pg_catalog, pg_temp"
_SETUP = f"""
CREATE SCHEMA IF NOT EXISTS gateway_audit;
CREATE OR REPLACE FUNCTION gateway_audit.append_v1(bodies TEXT[], hashes BYTEA[]) RETURNS void
LANGUAGE plpgsql {_AS_OWNER} AS $body$
DECLARE chained BOOLEAN;
BEGIN
    IF cardinality(bodies) > 1000 THEN
        RAISE 'more than 1000 events in one commit';
    END IF;
    WITH added AS (
        INSERT INTO {{schema}}.events (body, hash) SELECT body, hash
        FROM unnest(bodies, hashes) WITH ORDINALITY AS batch (body, hash, n) ORDER BY n
        RETURNING writer, seq
    ) SELECT bool_and(coalesce(writer <> 'prune' AND seq > 0, false)) INTO chained FROM added;
    -- A prune marker would vouch for the removal of other writers' events.
    IF NOT chained THEN
        RAISE 'an event is not part of a gateway''s chain';
    END IF;
END $body$;
CREATE OR REPLACE FUNCTION gateway_audit.holds_v1(TEXT, BIGINT) RETURNS boolean
LANGUAGE sql {_AS_OWNER}
RETURN EXISTS (SELECT FROM {{schema}}.events WHERE writer = $1 AND seq = $2)
    OR {PRUNED.format(events="{schema}.events", writer="$1", seq="$2")};
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA gateway_audit FROM PUBLIC;
REVOKE ALL ON ALL TABLES IN SCHEMA {{schema}} FROM {{role}};
REVOKE ALL ON ALL SEQUENCES IN SCHEMA {{schema}} FROM {{role}};
GRANT CONNECT ON DATABASE {{database}} TO {{role}};
GRANT USAGE ON SCHEMA gateway_audit TO {{role}};
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA gateway_audit TO {{role}};
"""
# Over each role that it can become, whether or not it inherits from it.
_POWERS = """
WITH roles AS (SELECT * FROM pg_roles WHERE pg_has_role(%(role)s, oid, 'MEMBER'))
SELECT 1, format('it has the powers of %%I', rolname) FROM roles
WHERE rolsuper OR rolcreaterole OR rolreplication OR starts_with(rolname, 'pg_')
    OR rolname = current_user
UNION ALL
SELECT 2, format('it may create objects in the schema %%I', nspname) FROM roles, pg_namespace n
WHERE nspname IN (%(schema)s, 'gateway_audit') AND has_schema_privilege(roles.oid, n.oid, 'CREATE')
UNION ALL
SELECT 3, format('it has rights on %%I, through PUBLIC or another role', relname)
FROM roles, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE nspname = %(schema)s AND CASE
    WHEN relkind = 'S' THEN has_sequence_privilege(roles.oid, c.oid, 'USAGE, UPDATE')
    WHEN relkind IN ('r', 'v') THEN
        has_table_privilege(roles.oid, c.oid, 'DELETE, TRUNCATE, TRIGGER')
        OR has_any_column_privilege(roles.oid, c.oid, 'SELECT, INSERT, UPDATE, REFERENCES')
    END
ORDER BY 1, 2 LIMIT 1
"""


class AppendingStore(PostgresStore):
    _APPEND = "SELECT gateway_audit.append_v1(%b::text[], %b::bytea[])"
    _FIND = "SELECT 1 WHERE gateway_audit.holds_v1(%s::text, %s::bigint)"

    def _was_pruned(self, session: Session, writer: str, seq: int) -> bool:
        return False  # `holds_v1` has looked.

    def _prepare(self, url: DatabaseUrl) -> None:
        """It cannot migrate. It only finds out, at the start, whether it has been let in."""
        try:
            self.holds("", 0)
        except StoreError:
            self.close()
            raise


def set_up(url: DatabaseUrl, role: str) -> None:
    """Make or migrate the tables, and let the role append. Raises StoreError."""
    with (
        closing(PostgresPool(url, _TIMEOUT, writes=True)) as pool,
        pool.session() as session,
    ):
        if not session.execute("SELECT FROM pg_roles WHERE rolname = %s", (role,)).rowcount:
            raise StoreError(
                f"the database {url} has no role {role!r}. Make it first, with "
                "CREATE ROLE ... LOGIN PASSWORD. Letter case counts."
            )
        migrate(url)
        with session.transaction():
            session.execute(f"SELECT pg_advisory_xact_lock({lock_key('format')})")
            _grant(session, role)


def _grant(session: Session, role: str) -> None:
    [(schema, database)] = session.execute(
        "SELECT nspname, current_database() FROM pg_class c "
        "JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = 'events'::regclass"
    )
    names = {"schema": schema, "database": database, "role": role}
    session.execute(sql.SQL(_SETUP).format(**{k: sql.Identifier(v) for k, v in names.items()}))
    for _, power in session.execute(_POWERS, names):
        raise StoreError(
            f"the role {role!r} could do more than append: {power}. Revoke that, or give a role "
            "that is used for nothing else."
        )
