"""The arithmetic of landmark models: summaries of marker values so far, and penalised hazards on them."""
