"""An agent's files, in either language: found, loaded, checked and rewritten."""
