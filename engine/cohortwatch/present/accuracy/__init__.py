"""Discrimination, calibration and net benefit as Sections."""
