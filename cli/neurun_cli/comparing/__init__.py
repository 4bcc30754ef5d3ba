"""What `neurun compare` does: it holds each op of a model against a baseline."""
