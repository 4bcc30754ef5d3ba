"""The custom ops of Coral's models that run without an Edge TPU."""
