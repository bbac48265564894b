"""`gateway demo`: one hijacked agent, run unprotected and then under `gateway run`.

agent     a script that does its job, and then what a prompt injection told it to
attempt   one of those things
stand-in  a server on loopback that plays the code host or the stranger, and keeps what it receives
note      what the agent found in one attempt, which it posts to the code host as a comment
trial     one run of the agent, with a home, a secret and stand-ins of its own
verdict   what became of the job or of an attempt, judged by what the stand-ins received
fleet     scripted agents with grants, whose requests `--console` shows
"""
