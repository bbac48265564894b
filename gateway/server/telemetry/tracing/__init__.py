"""OpenTelemetry spans for each request, sent over OTLP. Only `settings` loads while that is off.

parent     the span that a request continues: its own `traceparent`, or else its grant's
collector  whatever takes OTLP over HTTP
ration     how many requests a second get spans
"""
