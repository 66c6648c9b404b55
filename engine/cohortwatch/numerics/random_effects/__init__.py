"""Integrals over each subject's normal random effects, for a likelihood that is a product of simple terms."""
