"""The built-in plugins, one module each, found by entry point like anyone else's."""
