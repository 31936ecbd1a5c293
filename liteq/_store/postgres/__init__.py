"""The Postgres store, through psycopg 3."""
