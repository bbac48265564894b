"""`gateway run`: a command in a sandbox whose only way out is the gateway.

gate    one of the three things that are closed: egress, reading and writing
layout  what the command is given, before secrets and policies are taken back
view    the file system as the command sees it
pin     a directory mounted on itself, so that it cannot be renamed
screen  a directory rebuilt from its entries, less the hidden ones
plan    a view that is worked out once, for a series of commands under a shared gateway's grant
guard   a watch on a hidden or protected path, since replacing it from outside undoes its mount
cap     a limit on memory, CPU time, processes, file size or time
warden  a small process outside that makes the listener inside, and ends the sandbox with us
"""
