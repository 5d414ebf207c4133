"""From audio to log-mel frames."""
