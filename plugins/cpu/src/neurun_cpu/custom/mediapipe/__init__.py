"""The custom ops of MediaPipe's models."""
