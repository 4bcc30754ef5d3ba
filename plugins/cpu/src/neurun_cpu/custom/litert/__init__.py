"""The custom ops that come with LiteRT."""
