"""Resampling, discrimination, calibration and lead time, from risk tables alone."""
