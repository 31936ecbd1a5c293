"""`liteq move`: carrying a SQLite store to Postgres."""
