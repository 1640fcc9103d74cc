name: shop
start_date: "2025-01-01"

# Fills whatever an asset leaves unset.
default:
  type: kafka.topic
  owner: storefront@example.com
