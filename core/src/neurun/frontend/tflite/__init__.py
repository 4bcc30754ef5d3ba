"""The .tflite flatbuffer."""
