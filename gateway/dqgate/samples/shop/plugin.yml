name: shop-contracts
pluginClass: dqgate.ContractPlugin
priority: 200
config:
  path: .
  action: BLOCK_ONLY_INVALID_RECORDS
  # Restricted, because restricted.addresses has no masks and so neither have its dead letters.
  deadLetterTopic: restricted.dead_letters
  maskDeadLetters: true
