"""ONE's package: a folder or zip with a manifest, models and settings. It is untrusted."""
