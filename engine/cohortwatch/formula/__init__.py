"""Formulas and conditions: parsing them, and the design matrices that they make. Nothing in them is run."""
