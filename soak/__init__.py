"""Runs two servers under steady load and random faults, then checks the guarantees from outside."""
