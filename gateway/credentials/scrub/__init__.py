"""Takes secrets out of a response as it streams. No I/O.

form     one way of writing a secret: as it is, or in base64, with any characters escaped
mask     the asterisks that replace a form, one for each byte
hold     the end of what has come, kept back because the next bytes may complete a form
release  a point that no form can cross: a line break, or the end of a message or body
coding   a Content-Encoding
turn     an empty piece, at which the caller lets the event loop serve others
body     a reader of one kind of body: plain, compressed, gRPC, AWS events or WebSocket
"""
