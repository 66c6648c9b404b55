"""A module for each family that has checks of its own, named as in the registry: `sections(fit, cohort)`."""
