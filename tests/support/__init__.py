"""What the tests share: a writer of small models, LiteRT as the oracle, and case generators."""
