import { once } from 'node:events'
import { createServer } from 'node:net'
import { expect, it, onTestFinished } from 'vitest'
import { formatAddress, parseAddress } from '../../../src/sources/kafka/protocol/link.ts'
import { eventually, openSource } from '../../support/kafka-source.ts'

async function listen(onRequest) {
  const server = createServer((socket) => socket.on('error', () => {}).once('data', () => onRequest(socket)))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  return { server, brokers: [`127.0.0.1:${server.address().port}`] }
}

it('stops at once while a broker keeps silent, and closes its connection', async () => {
  const { server, brokers } = await listen(() => {})
  const member = openSource({ brokers, topics: ['t'] })
  const starting = member.start()
  const [socket] = await once(server, 'connection')
  const closed = once(socket, 'close')
  await member.source.stop()
  await Promise.all([starting, closed])
  expect(member).toMatchObject({ assigned: undefined, lines: [] })
})

it('says once that a server is not Kafka, and keeps trying', async () => {
  let requests = 0
  const { brokers } = await listen((socket) => socket.end(`HTTP/1.1 400 Bad Request ${++requests}\r\n\r\n`))
  const member = openSource({ brokers, topics: ['t'] })
  void member.start()
  await eventually(() => expect(requests).toBeGreaterThan(3))
  expect(member.lines).toEqual([expect.stringMatching(/cannot reach Kafka.*is this a Kafka listener/)])
})

it.each([
  ['broker:1', 'broker:1'],
  [' broker ', 'broker:9092'],
  ['[::1]:9093', '[::1]:9093'],
])('reads the address %j', (text, address) => {
  expect(formatAddress(parseAddress(text))).toBe(address)
})
