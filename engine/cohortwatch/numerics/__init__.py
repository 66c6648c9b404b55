"""Numerical methods: arrays in, frozen results out."""
