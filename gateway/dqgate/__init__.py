"""A data-quality gateway for Apache Kafka.

`dqgate.plugin` is the public Python interface. Every other module is internal.

A request goes one way: proxy -> protocol -> plugins (formats, sql) -> enforcement -> broker.
"""
