"""Our copy of the project, and what we did with it, in SQLite."""
