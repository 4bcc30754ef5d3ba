"""What `neurun inspect` does: it describes a model, in tables or as a picture."""
