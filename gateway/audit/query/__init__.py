"""Turns an investigator's filters into rows, groups and a live tail."""
