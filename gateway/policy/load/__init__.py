"""What may go out, and with which credential. Deciding does no I/O.

policy      a YAML file of credentials, rules and limits, with the files that it includes
part        one file, with the values that its includer gives it
blank       `${name}` in a file's text; a scope holds the values that fill a part's blanks
template    a loaded policy whose blanks are still open. Binding it gives one grant's `Policy`
guardrails  the operator's file over every policy. Their `allow` is the ceiling
rule        hosts, conditions that must all hold, and exemptions (`unless`)
restricting a `deny` or `require_approval` rule
quota       one `limits` section, with the key that names its counters
condition   one test of a request: its method, path, query, headers or body
reading     one way in which some server may understand a request
strict      holds only if it holds in every reading. For whatever lets a request out
generous    holds if it holds in any reading, or cannot be told. For whatever keeps one in
problem     a fault in a policy file, with its line and column

`loading` is the way in. A file goes through `document` (YAML to plain values) and `schema` (values
to checked ones), `includes` finds its parts, and `assembly` checks and builds them.
"""
