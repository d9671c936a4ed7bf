"""Runs the class-parallel ops on several ranks: threads of this process, or real processes."""
