"""What tests share: real Kafka, a gateway process, clients and faults. See docs/testing.md."""
