"""The published accuracy of serial prostate MRI, where a PRECISE or PI-RADS score of 4 or 5 is positive."""

NAMES = r"mri|precise|pi.?rads"
SCORES = (1.0, 2.0, 3.0, 4.0, 5.0)
LOWEST_POSITIVE = 4.0
# The share positive among those who have progressed, and among those who have not.
POSITIVE_SHARES = {"pooled": (0.59, 0.25), "expert": (0.76, 0.11)}
SOURCES = {
    "pooled": "15 studies pooled by Rajwa and colleagues (European Urology, 2021)",
    "expert": "one expert centre (Caglic and colleagues, European Radiology, 2021)",
}
# Assumptions. The first is the share of a scan's error that lasts within a man; the second, which only simulations use,
# how far the cut points of the five scores lie from the one between 3 and 4.
LASTING_SHARE = 0.3
CUT_OFFSETS = (-2.0, -1.1, 0.0, 0.8)
