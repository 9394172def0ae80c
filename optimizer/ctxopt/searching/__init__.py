"""`ctxopt search`. A package called `search` would hide the public function `ctxopt.search`."""
