"""`ctxopt flatten`."""
