"""What people do, whether from a page, a command or Python.

An action on the store takes an Actor, checks it, and writes its audit row in the same transaction as its change.
"""
