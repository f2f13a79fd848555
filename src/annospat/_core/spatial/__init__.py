"""From positions and marks to spatial statistics."""
