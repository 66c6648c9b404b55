"""What is particular to one disease, as data. Nothing else in the engine knows of one."""
