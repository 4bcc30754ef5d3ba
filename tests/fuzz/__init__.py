"""Damages our own test models, and checks that neurun answers or refuses. See docs/fuzzing.md."""
