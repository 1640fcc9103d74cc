- name: shop-contracts
  pluginClass: dqgate.ContractPlugin
  priority: 200
  config:
    path: assets/shop
    action: BLOCK_ONLY_INVALID_RECORDS
    deadLetterTopic: shop.dead_letters
    # Turn this off and `dqgate check` fails: the dead letters would hold raw personal data.
    maskDeadLetters: true

# These topics have no masks, so their dead letters must be restricted too.
- name: restricted-contracts
  pluginClass: dqgate.ContractPlugin
  priority: 200
  config:
    path: assets/restricted
    action: BLOCK_ONLY_INVALID_RECORDS
    deadLetterTopic: restricted.dead_letters
