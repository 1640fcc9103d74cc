// Drives kafkajs. See ../README.md.
const readline = require('node:readline')
const { CompressionTypes, Kafka, Partitioners, logLevel } = require('kafkajs')

const bytes = text => (text === null ? null : Buffer.from(text, 'latin1'))
const describe = error => `${error.type ?? error.name}: ${error.message}`
const logCreator = () => entry => console.error(JSON.stringify(entry.log))

// kafkajs has no buffer: each `send` is one call, and one request to each leader.
class Client {
  outcomes = []
  sending = Promise.resolve()

  async open({ producer: name, bootstrap, mode, acks, codec, settings }) {
    if (![undefined, 'none', 'gzip'].includes(codec)) throw new Error(`kafkajs lacks ${codec}`)
    const kafka = new Kafka({ brokers: bootstrap.split(','), logLevel: logLevel.WARN, logCreator })
    this.options = { acks, compression: codec === 'gzip' ? CompressionTypes.GZIP : undefined }
    this.producer = kafka.producer({
      createPartitioner: Partitioners.DefaultPartitioner,
      ...(mode === 'idempotent' && { idempotent: true, maxInFlightRequests: 1 }),
      ...(mode === 'transactional' && { idempotent: true, maxInFlightRequests: 1, transactionalId: name }),
      ...settings,
    })
    await this.producer.connect()
  }

  send({ topic, records }) {
    this.sending = this.sending.then(() => this.deliver(topic, records))
  }

  async deliver(topic, records) {
    const messages = records.map(record => {
      const headers = {}
      for (const [name, value] of record.headers) (headers[name] ??= []).push(bytes(value))
      return { partition: record.partition, key: bytes(record.key), value: bytes(record.value), headers }
    })
    try {
      const results = await (this.transaction ?? this.producer).send({ topic, messages, ...this.options })
      const offsets = new Map(results.map(result => [result.partition, Number(result.baseOffset)]))
      for (const { id, partition } of records) {
        const offset = offsets.get(partition) ?? -1
        this.outcomes.push([id, offset, null])
        if (offset >= 0) offsets.set(partition, offset + 1)
      }
    } catch (error) {
      for (const { id } of records) this.outcomes.push([id, null, describe(error)])
    }
  }

  flush() {
    return this.sending
  }

  async begin() {
    this.transaction = await this.producer.transaction()
  }

  async commit() {
    await this.sending
    await this.transaction.commit()
  }

  async abort() {
    await this.sending
    await this.transaction.abort()
  }

  close() {
    return this.producer.disconnect()
  }
}

async function main() {
  const clients = new Map()
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const command = JSON.parse(line)
    if (command.op === 'open') clients.set(command.producer, new Client())
    const client = clients.get(command.producer)
    if (command.op === 'close') clients.delete(command.producer)
    let error = null
    try {
      await client[command.op](command)
    } catch (thrown) {
      error = describe(thrown)
    }
    console.log(JSON.stringify({ error, outcomes: client.outcomes.splice(0) }))
  }
  process.exit()
}

main()
