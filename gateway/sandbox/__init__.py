"""Confines code so that the gateway is its only way out: on this machine, or in Kubernetes."""
