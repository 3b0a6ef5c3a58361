"""The HTTP server: routes, and one queue that batches the requests for a model."""
