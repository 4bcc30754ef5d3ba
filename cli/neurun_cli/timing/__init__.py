"""What `profile` and `bench` measure with. Importing this must not import neurun."""
