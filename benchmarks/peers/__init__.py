"""The same work in other libraries. They are slow to import, so only a contest that runs does."""
