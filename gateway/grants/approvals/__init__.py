"""Holds a request until a person approves or denies it."""
