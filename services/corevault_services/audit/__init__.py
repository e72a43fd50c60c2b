"""The routes that run audits and show their reports."""
