"""Who may see and do what: actors, links, sign-ins and the summaries that leave the team."""
