"""The `neurun` command."""
