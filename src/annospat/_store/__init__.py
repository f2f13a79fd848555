"""The one place that knows what is kept where in an AnnData."""
