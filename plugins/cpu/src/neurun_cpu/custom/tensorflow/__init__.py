"""TensorFlow ops that ONE's models carry as custom ops, under their own names."""
