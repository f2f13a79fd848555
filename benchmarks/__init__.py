"""Accuracy, time and memory of annospat, beside the peers that are installed."""
