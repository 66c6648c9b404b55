"""Biopsy protocols and personalised schedules, with their burden and delay."""
