"""Ops that only the .circle format has. Most are compositions, and need nothing here."""
