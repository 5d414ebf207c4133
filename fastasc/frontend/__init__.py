"""From files and waveforms to log-mel frames, on any backend."""
