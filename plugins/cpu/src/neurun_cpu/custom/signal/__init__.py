"""The signal library of tflite-micro. Integer results are the same bit for bit."""
