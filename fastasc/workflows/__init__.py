"""The verbs: each is a command, and a function of the same name and defaults."""
