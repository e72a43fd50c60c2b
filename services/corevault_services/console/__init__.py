"""The web console: static files that call the same routes as any client."""
