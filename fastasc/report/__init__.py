"""The HTML page on which people listen to a model's answers, and correct their labels."""
