"""The gateway's settings, and the reading of files that people write. Imports only `plugin`."""
