"""Room temperature and humidity."""
