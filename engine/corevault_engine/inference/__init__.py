"""Image classifiers. Importing a module here loads torch, or raises MissingExtra."""
