"""The multivariate linear mixed model.

For person i, y = Xβ + Zb + e, with the markers stacked and X and Z block diagonal by marker. b ~ N(0, D), with D
unstructured across all markers. The errors of one visit are N(0, Σ), and independent of those of other visits.

`visits` lays the data out, `fitting` estimates β, D and Σ, and `posterior` says what they imply for each person.
"""
