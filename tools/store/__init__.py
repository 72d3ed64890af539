"""The one SQLite store: the inbox, the builds and the outbox."""
