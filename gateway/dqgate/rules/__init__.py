"""Configured plugins: loading them from files and the rules topic, and swapping them live."""
