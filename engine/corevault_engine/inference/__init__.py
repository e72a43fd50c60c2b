"""Image classifiers. Every module but `predictions` and `lines` loads torch, or raises MissingExtra."""
