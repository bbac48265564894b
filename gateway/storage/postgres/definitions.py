"""Whether what queries read the log through in PostgreSQL is still what the migrations made.

The server keeps no source text. It prints a definition in its own spelling, which differs between
versions, so both sides are reduced to their words. This only reads catalogs, as any role may.
"""

import re

from gateway.storage import requests_view
from gateway.storage.postgres.connection import Session
from gateway.storage.postgres.migrations import EVENT_JSON

_BODY = EVENT_JSON[EVENT_JSON.index("RETURN ") :]

_WORD = re.compile(r"""E?'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+|::|[^\s()\[\];]""")
# Each pair is one thing in two spellings. Keywords stay in capitals, so that none can be confused
# with a function that someone has named after it.
_SPELLINGS = (
    (r"' :: text\b", "'"),
    (r" = ANY ARRAY ", " IN "),
    (r" double precision ", " float8 "),
    (r" 1 :: bigint ", " 1 "),
    (r" \. (\w+) AS \1 ", r" . \1 "),
)
_TABLE = """
SELECT relkind = 'r', relrowsecurity AND EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid)
FROM pg_class c WHERE oid = to_regclass('events')
"""
# An operator or function of someone's own can have the name of a built-in one, on which nothing
# is ever noted to depend.
_OWN_PARTS_ONLY = """NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = '{catalog}'::regclass AND objid = {object}
    AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
    AND refobjid IS DISTINCT FROM to_regprocedure('event_json(text)')
)"""
_FUNCTION = f"""
SELECT pg_get_function_sqlbody(p.oid), {_OWN_PARTS_ONLY.format(catalog="pg_proc", object="p.oid")}
FROM pg_proc p WHERE oid = to_regprocedure('event_json(text)')
"""
_VIEW = f"""
SELECT pg_get_viewdef(c.oid),
    relkind = 'v' AND {_OWN_PARTS_ONLY.format(catalog="pg_rewrite", object="r.oid")}
FROM pg_class c LEFT JOIN pg_rewrite r ON ev_class = c.oid AND rulename = '_RETURN'
WHERE c.oid = to_regclass('requests')
"""


def altered(session: Session, version: int) -> str | None:
    """The name of the first thing that differs."""
    with session.transaction():
        session.execute("SET LOCAL standard_conforming_strings = on")
        table, function, view = (
            session.execute(query, prepare=False).fetchone() for query in (_TABLE, _FUNCTION, _VIEW)
        )
    if table is None or not table[0]:
        return "the table events"
    if table[1]:
        return "the row security of the table events"
    if not _same(function, _BODY):
        return "the function event_json"
    if not _same(view, requests_view.postgres_query(version)):
        return "the view requests"
    return None


def _same(found: tuple[str | None, bool] | None, source: str) -> bool:
    return found is not None and found[1] and _words(found[0] or "") == _words(source)


def _words(definition: str) -> str:
    text = " ".join(map(_plain, _WORD.findall(definition)))
    for spelling, other in _SPELLINGS:
        text = re.sub(spelling, other, text)
    return text


def _plain(word: str) -> str:
    if word.startswith("E'"):
        word = word[1:].replace("\\\\", "\\")
    if re.fullmatch(r'"[a-z_]+"', word):
        return word[1:-1]
    # In hex, so that no spelling is replaced inside it.
    return f"'{word.encode().hex()}'" if word[0] in "'\"" else word
