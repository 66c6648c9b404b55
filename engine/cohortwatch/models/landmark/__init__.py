"""The landmark supermodel: penalised cause-specific hazards on summaries of each marker so far."""
