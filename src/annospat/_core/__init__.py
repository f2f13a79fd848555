"""Arrays in, arrays out: no AnnData, pandas or matplotlib."""
