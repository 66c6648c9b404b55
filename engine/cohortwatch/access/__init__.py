"""Who may see and do what: actors, links and the summaries that leave the team."""
