"""The SQL database: tables, migrations and repositories."""
