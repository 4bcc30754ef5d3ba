"""ONE's .circle flatbuffer, which extends .tflite."""
