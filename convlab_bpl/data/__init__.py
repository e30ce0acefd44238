"""Dataset downloads, their cache, and the readers of tables, goal files and pickles."""
