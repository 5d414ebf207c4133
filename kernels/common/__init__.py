"""Headers that both backends compile."""
