"""The HTTP port: health, metrics, Conduktor's interceptor API and the status page.

It changes rules only through `rules.live`, and imports nothing from `proxy`.
"""
