"""`ctxopt eval` and `ctxopt run`."""
