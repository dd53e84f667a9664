"""Turn records into points. Each declares its measurements."""
