"""The fault test's parts: `traffic` flows over a `stage`, and a `ledger` counts what went wrong."""
