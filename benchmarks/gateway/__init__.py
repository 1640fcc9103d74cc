"""The gateway's cost on real Apache Kafka, beside HAProxy and Kroxylicious. Linux only.

`scenarios` says what is run, and `targets` what must come of it. `stage` runs one scenario through
one of the `contenders`, and `schedule` decides the order. `report` and `chart` show the `results`.
"""
