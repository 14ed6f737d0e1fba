import { execFile } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:https'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import Encoder from 'kafkajs/src/protocol/encoder.js'
import { onTestFinished } from 'vitest'
import { cached } from '../../sandbox/cached.mjs'
import { startLocalKafka } from '../../sandbox/kafka-cluster.mjs'
import { installKafka } from '../../src/cli/demo/local-kafka.ts'
import { parseAddress } from '../../src/sources/kafka/protocol/link.ts'

export const PASSWORD = 'secret-password'
export const SESSION_LIFE = 2000
const MODULES = 'org.apache.kafka.common.security'

/** Returns the folder of its classes. */
async function compileMskValidator(): Promise<string> {
  const source = 'test/support/MskValidator.java'
  const version = createHash('sha256').update(readFileSync(source)).digest('hex').slice(0, 12)
  const kafka = await installKafka()
  return cached(`msk-validator-${version}`, (folder) =>
    promisify(execFile)('javac', ['-proc:none', '-cp', kafka, '-d', folder, source]),
  )
}

/** `alice`, `slow` and the certificate `client` may do anything; `bob` only what ACLs allow. */
export async function startSecuredKafka(pems) {
  const inline = (pem) => pem.replaceAll('\n', ' ')
  const users = ['alice', 'bob', 'slow'].map((name) => `user_${name}="${PASSWORD}"`).join(' ')
  const plain = `${MODULES}.plain.PlainLoginModule required ${users};`
  const scram = `${MODULES}.scram.ScramLoginModule required;`
  return startLocalKafka({
    listeners: { TLS: 'SSL', MUTUAL: 'SSL', SASL: 'SASL_SSL', BRIEF: 'SASL_PLAINTEXT', MSK: 'SASL_SSL' },
    classFolders: [await compileMskValidator()],
    scramUsers: { alice: PASSWORD },
    properties: {
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.key': inline(pems['server.key']),
      'ssl.keystore.certificate.chain': inline(pems['server.pem']),
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.certificates': inline(pems['ca.pem']),
      'listener.name.mutual.ssl.client.auth': 'required',
      'listener.name.sasl.sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
      'listener.name.sasl.plain.sasl.jaas.config': plain,
      'listener.name.sasl.scram-sha-256.sasl.jaas.config': scram,
      'listener.name.sasl.scram-sha-512.sasl.jaas.config': scram,
      'listener.name.sasl.oauthbearer.sasl.jaas.config': `${MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
      'listener.name.sasl.oauthbearer.connections.max.reauth.ms': 3_600_000,
      'listener.name.msk.sasl.enabled.mechanisms': 'OAUTHBEARER',
      'listener.name.msk.oauthbearer.sasl.jaas.config': `${MODULES}.oauthbearer.OAuthBearerLoginModule required;`,
      'listener.name.msk.oauthbearer.sasl.server.callback.handler.class': 'MskValidator',
      'listener.name.msk.oauthbearer.connections.max.reauth.ms': 3_600_000,
      'listener.name.brief.sasl.enabled.mechanisms': 'PLAIN',
      'listener.name.brief.plain.sasl.jaas.config': plain,
      'listener.name.brief.plain.connections.max.reauth.ms': SESSION_LIFE,
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS;User:alice;User:slow;User:CN=client',
      'num.network.threads': 1,
      'quota.window.num': 2,
    },
  })
}

/** An unsigned JWT, which the broker's default validator takes until it expires. */
export function tokenFor(sub, seconds) {
  const now = Date.now() / 1000
  const parts = [{ alg: 'none' }, { sub, iat: now - 60, exp: now + seconds }]
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.`
}

/** Gives alice's tokens to the client `sluice`. Its refusals repeat the credentials, as careless servers do. */
export async function startTokenEndpoint(pems, seconds = 3600) {
  const forms = []
  const server = createServer({ cert: pems['server.pem'], key: pems['server.key'] }, async (request, response) => {
    forms.push(await text(request))
    const credentials = atob(request.headers.authorization.replace('Basic ', ''))
    const [status, reply] =
      credentials === `sluice:${PASSWORD}`
        ? [200, { access_token: tokenFor('alice', seconds), expires_in: seconds }]
        : [401, { error: 'invalid_client', error_description: credentials }]
    response.writeHead(status).end(JSON.stringify(reply))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const tokenUrl = `https://127.0.0.1:${server.address().port}/token`
  const client = { clientId: 'sluice', clientSecret: PASSWORD, scope: 'kafka read' }
  return { forms, sasl: { mechanism: 'OAUTHBEARER', tokenUrl, ...client, ssl: { ca: 'ca.pem' } } }
}

/** Sends AlterClientQuotas, which kafkajs lacks. */
export async function limitFetchRate(broker, user, bytesPerSecond) {
  const rate = Buffer.alloc(8)
  rate.writeDoubleBE(bytesPerSecond)
  const request = new Encoder().writeInt16(49).writeInt16(0).writeInt32(1).writeString('test')
  request.writeInt32(1).writeInt32(1).writeString('user').writeString(user)
  request.writeInt32(1).writeString('consumer_byte_rate').writeBuffer(rate).writeBoolean(false).writeBoolean(false)
  const socket = connect(parseAddress(broker))
  socket.write(new Encoder().writeBytes(request.buffer).buffer)
  await once(socket, 'data')
  socket.destroy()
}
