"""Who may see and do what: links, scopes and the gate in front of the server."""
