"""The SQLite store: one file in WAL mode, and a folder beside it for sockets and locks."""
