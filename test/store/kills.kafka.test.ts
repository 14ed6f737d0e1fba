import { expect, it } from 'vitest'
import { AZURITE_ACCOUNT } from '../../sandbox/local-azure.mjs'
import { LOCAL_S3_ENVIRONMENT } from '../../sandbox/local-s3.mjs'
import { letterStore } from '../../src/letters/location.ts'
import { readLetters } from '../../src/letters/read.ts'
import { audit } from '../../src/operations/audit/audit.ts'
import { body } from '../formats/avro/helpers.ts'
import { BAD, REC } from '../sink/helpers.ts'
import { kafkaLake } from '../sink/kafka-lake.ts'
import { azure } from '../support/azure.ts'
import { writes } from '../support/clouds.ts'
import { gcs } from '../support/gcs.ts'
import { describeWithKafka } from '../support/kafka.ts'
import { runWithKills } from '../support/kills.ts'
import { framed } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'
import { s3 } from '../support/s3.ts'

/** With how delta-rs reaches the emulator at an endpoint. */
const CLOUDS = [
  ['S3', s3, (endpoint) => ({ ...S3_KEYS, AWS_ENDPOINT_URL: endpoint })],
  ['Azure', azure, (endpoint) => ({ ...AZURE_KEYS, azure_endpoint: `${endpoint}/${AZURITE_ACCOUNT.name}` })],
  ['GCS', gcs, (endpoint) => ({ google_service_account_key: JSON.stringify({ ...GCS_KEY, gcs_base_url: endpoint }) })],
]
const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION } = LOCAL_S3_ENVIRONMENT
const S3_KEYS = { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ALLOW_HTTP: 'true' }
const AZURE_KEYS = { azure_storage_account_key: AZURITE_ACCOUNT.key }
const GCS_KEY = { disable_oauth: true, client_email: '', private_key: '', private_key_id: '' }

const isDataFile = writes(/\/part-/)
const isLetterFile = writes(/\/letters\//)
/** One that follows a data file: others only create the table, or end a killed run's task. */
const isCommit = (request, earlier) => writes(/\/\d{20}\.json/)(request) && earlier.some(isDataFile)

describeWithKafka('with Kafka', () => {
  describeWithPython('read by delta-rs', () => {
    for (const [name, cloud, readerOptions] of CLOUDS)
      cloud.describe(`on ${name}, with 503s, delays and lost replies`, () => {
        it('ingest, replay and compaction land each event once, wherever they are killed', {
          timeout: 280_000,
        }, async () => {
          const { proxy, config, direct } = await cloud.place()
          const lake = await kafkaLake({ partitions: 2, dataset: { batch: { maxEvents: 10 }, maintenance: false } })
          lake.json.store = config
          const sent = { good: [], mendable: [], bad: [] }
          for (const partition of [0, 1]) {
            const values = Array.from({ length: 30 }, (_, offset) => {
              const id = `${partition}/${offset}`
              const kind = { 2: 'mendable', 4: 'bad' }[offset % 5] ?? 'good'
              sent[kind].push(id)
              return { good: lake.good(id)[0], mendable: framed(999, body(id, 1)), bad: BAD }[kind]
            })
            await lake.produce(values, partition)
          }
          async function expectLanded(rows, letters) {
            const found = await runPython(
              `from deltalake import DeltaTable, QueryBuilder
import pyarrow as pa
rows = QueryBuilder().register('t', DeltaTable(input[0], storage_options=input[1])).execute('select * from t').read_all()
print(json.dumps([[row['id'], f"{row['_partition']}/{row['_offset']}"] for row in pa.table(rows).to_pylist()]))`,
              [`${config.url}/events`, { ...readerOptions(cloud.server.endpoint), allow_http: 'true' }],
            )
            expect(found.sort()).toEqual(rows.map((id) => [id, id]).sort())
            const table = await lake.at().with({ store: direct }).open()
            const stored = []
            for await (const { partition, offset } of readLetters(table, letterStore(table).store)) {
              stored.push(`${partition}/${offset}`)
            }
            expect(stored.sort()).toEqual(letters.toSorted())
            expect((await audit(lake.config(), { kafka: true })).ok).toBe(true)
            return table
          }

          const ingest = await runWithKills(lake, proxy, 'run --until-caught-up', [isDataFile, isLetterFile, isCommit])
          expect(ingest.ending, ingest.log).toBe(0)
          await expectLanded(sent.good, [...sent.mendable, ...sent.bad])

          const words = `dlq replay --yes --writer-schema ${lake.file('rec.avsc', REC)}`
          const replay = await runWithKills(lake, proxy, words, [isDataFile, isLetterFile, isCommit])
          expect(replay.ending, replay.log).toBe(3)
          const rows = [...sent.good, ...sent.mendable]
          expect((await expectLanded(rows, sent.bad)).files.size).toBeGreaterThan(5)

          const compaction = await runWithKills(lake, proxy, 'compact --yes', [isDataFile, isCommit])
          expect(compaction.ending, compaction.log).toBe(0)
          expect((await expectLanded(rows, sent.bad)).files.size).toBe(1)
        })
      })
  })
})
