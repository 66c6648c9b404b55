"""The core data types: Records as loaded, a Cohort under a question, and a History to predict from."""
