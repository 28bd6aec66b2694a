"""Serves a model over HTTP. It needs the extra `serve`."""
