"""Forms that gather the settings of one job."""
