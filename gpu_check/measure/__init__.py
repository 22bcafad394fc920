"""Drives the card, the exporter and nvidia-smi, and records what they say. Decides nothing."""
