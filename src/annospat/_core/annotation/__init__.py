"""From intensities and marker rules to cell types."""
