"""What the families that use values at entry alone have in common."""
