"""Serves a model, or the labelling page, over HTTP. It needs the extra `serve`."""
