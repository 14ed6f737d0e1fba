import { cpSync, readdirSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import kafkajs from 'kafkajs'
import { expect, it, onTestFinished } from 'vitest'
import { parseConfig } from '../../../src/config/load.ts'
import { kafkaSource } from '../../../src/lake/kafka.ts'
import { openLake } from '../../../src/lake/lake.ts'
import { assignSticky } from '../../../src/sources/kafka/group/sticky-assigner.ts'
import { sluice } from '../../operations/helpers.ts'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { folderWith } from '../../support/folder-with.ts'
import {
  brokers,
  createTopic,
  describeWithKafka,
  kafkaClient,
  produce,
  uniqueName,
  withAdmin,
} from '../../support/kafka.ts'
import { eventually } from '../../support/kafka-source.ts'

const { MemberMetadata, MemberAssignment } = kafkajs.AssignerProtocol

const REFUSAL = { name: 'ConfigError', message: expect.stringMatching(/^kafka\.groupId: /) }

/** One group, whose members each have a store in one folder and datasets of their own. */
function newGroup() {
  const [groupId, folder] = [uniqueName(), folderWith()]
  async function open(store, datasets, kafka = {}) {
    const config = parseConfig(
      { kafka: { brokers, groupId, topicRefresh: '200ms', ...kafka }, store: { url: store }, datasets },
      folder,
    )
    const source = await kafkaSource(await openLake(config), config.datasets)
    onTestFinished(() => source.stop())
    /** How many partitions it had, at each change. */
    const counts = []
    return { source, counts, started: source.start((partitions) => counts.push(partitions.length)) }
  }
  async function joined(store, datasets, kafka?) {
    const member = await open(store, datasets, kafka)
    await member.started
    return member
  }
  return { groupId, folder, open, joined }
}

const reading = (topic, name = 'events') => [{ name, topics: [topic] }]

/** Speaks the group protocol as the first release did, without claims or verdicts. Gives each of its shares' sizes. */
async function firstReleaseMember(groupId, topic, partitions) {
  const counts = []
  const json = (value) => Buffer.from(JSON.stringify(value))
  const assigner = () => ({
    name: 'sluice-sticky',
    version: 0,
    protocol({ topics }) {
      const userData = json({ topics: [[topic, partitions]], owned: [], generation: 0 })
      return { name: 'sluice-sticky', metadata: MemberMetadata.encode({ version: 0, topics, userData }) }
    },
    async assign({ members }) {
      const candidates = members.map(({ memberId: id, memberMetadata }) => {
        const { topics, owned, generation } = JSON.parse(`${MemberMetadata.decode(memberMetadata).userData}`)
        return { id, topics: new Map(topics), owned: new Map(owned), generation }
      })
      const userData = json({ leader: '', members: candidates.map(({ id }) => id), firstReaders: [] })
      return [...assignSticky(candidates)].map(([memberId, share]) => ({
        memberId,
        memberAssignment: MemberAssignment.encode({ version: 0, assignment: Object.fromEntries(share), userData }),
      }))
    },
  })
  const timing = { heartbeatInterval: 50, maxWaitTimeInMs: 50 }
  const consumer = kafkaClient().consumer({ groupId, partitionAssigners: [assigner], ...timing })
  onTestFinished(() => consumer.disconnect())
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => counts.push(payload.memberAssignment[topic]?.length ?? 0))
  await consumer.subscribe({ topic })
  await consumer.run({ autoCommit: false, eachMessage: async () => {} })
  return { counts, commit: (offset) => consumer.commitOffsets([{ topic, partition: 0, offset }]) }
}

describeWithKafka('deployments in one group', () => {
  it.each([
    ['another store', 'other', 'events'],
    ['another dataset name', 'lake', 'renamed'],
    ['a copy of the store', 'copy', 'events'],
  ])('refuse a newcomer with %s, and the first keeps every partition', async (_, store, name) => {
    const [{ folder, open, joined }, topic] = [newGroup(), await createTopic({ partitions: 4 })]
    const first = await joined('lake', reading(topic))
    cpSync(join(folder, 'lake'), join(folder, 'copy'), { recursive: true, preserveTimestamps: true })
    const second = await open(store, reading(topic, name))
    await expect(second.started).rejects.toMatchObject(REFUSAL)
    await second.source.stop()
    expect([first.counts, second.counts]).toEqual([[4], []])
    expect(readdirSync(join(folder, store, '_sluice/joining'))).toEqual([])
  })

  it('refuse a newcomer under a leader of a third store, and keep a roster for each store', async () => {
    const [{ open, joined }, topic] = [newGroup(), await createTopic({ partitions: 4 })]
    const leader = await joined('third', reading(await createTopic()))
    const first = await joined('lake', reading(topic))
    await expect((await open('other', reading(topic))).started).rejects.toMatchObject(REFUSAL)
    expect([leader.counts, first.counts]).toEqual([[1], [4]])
    for (const { self, ...roster } of [leader, first].map(({ source }) => source.membership))
      expect(roster).toMatchObject({ leader: self, members: [self] })
    expect(first.source.membership.firstReaders).toEqual(new Map([[topic, first.source.membership.self]]))
  })

  it('let exactly one of two in that start at the same moment', async () => {
    const [{ open }, topic] = [newGroup(), await createTopic({ partitions: 4 })]
    const members = await Promise.all(['a', 'b', 'a', 'b'].map((store) => open(store, reading(topic))))
    const outcomes = await Promise.allSettled(members.map(({ started }) => started))
    expect(outcomes.map(({ status }) => status[0]).join('')).toMatch(/^(frfr|rfrf)$/)
  })

  it('refuse a newcomer for a topic that does not exist yet', async () => {
    const [{ open, joined }, topic] = [newGroup(), uniqueName()]
    await joined('lake', reading(topic))
    await expect((await open('other', reading(topic))).started).rejects.toMatchObject(REFUSAL)
  })

  it('turn the later one out when a new topic matches both, though it saw the topic first', async () => {
    const [{ joined }, prefix] = [newGroup(), uniqueName()]
    const datasets = [{ name: '{topic}', topicPattern: `${prefix}.*` }]
    const first = await joined('lake', datasets, { topicRefresh: '1h' })
    const second = await joined('other', datasets)
    await createTopic({ topic: `${prefix}-new`, partitions: 2 })
    await eventually(() => expect(second.counts.at(-1)).toBe(2))
    await first.source.partitions()
    await expect(second.source.failure).rejects.toMatchObject(REFUSAL)
    await eventually(() => expect([first.counts, second.counts.at(-1)]).toEqual([[0, 2], 0]))
  })

  it('share a topic among replicas that reach the store by other paths, or have a dataset more', async () => {
    const [{ folder, joined }, topic] = [newGroup(), await createTopic({ partitions: 4 })]
    const first = await joined('lake', reading(topic))
    symlinkSync(join(folder, 'lake'), join(folder, 'mount'))
    const added = reading(await createTopic({ partitions: 2 }), 'added')
    const second = await joined('mount', [...reading(topic), ...added])
    await eventually(() => expect([first.counts, second.counts]).toEqual([[4, 3], [3]]))
    expect(second.source.membership.members).toHaveLength(2)
  })

  it('give a topic only to the members that have all of its datasets, and refuse one that has others', async () => {
    const [{ open, joined }, topic] = [newGroup(), await createTopic({ partitions: 4 })]
    const into = (...names) => names.flatMap((name) => reading(topic, name))
    const old = await joined('lake', into('a'))
    const rolledOut = await joined('lake', into('b', 'a'))
    await eventually(() => expect([old.counts, rolledOut.counts]).toEqual([[4, 0], [4]]))
    await rolledOut.source.stop()
    await eventually(() => expect(old.counts.at(-1)).toBe(4))
    await joined('lake', into('a', 'b'))
    await expect((await open('lake', into('a', 'c'))).started).rejects.toThrow('in the tables a, b, so a, c would')
  })

  it('keep a member out, with a warning, until its store has answered', async () => {
    const lake = await kafkaLake()
    await lake.produce(lake.good('a'))
    const obstacle = lake.file('lake', '')
    const daemon = lake.run('--until-caught-up')
    await daemon.logged('cannot take part in group')
    rmSync(obstacle)
    expect([await daemon.status, await lake.ids()]).toEqual([0, ['a']])
  })

  it.each([true, false])('share a topic with a member of the first release (it leads: %s)', async (leads) => {
    const [{ groupId, open, joined }, topic] = [newGroup(), await createTopic({ partitions: 4 })]
    const early = leads && (await firstReleaseMember(groupId, topic, 4))
    const upgraded = await joined('lake', reading(topic))
    const old = early || (await firstReleaseMember(groupId, topic, 4))
    await eventually(() => expect([old.counts.at(-1), upgraded.counts.at(-1)]).toEqual([2, 2]))
    await expect((await open('other', reading(topic))).started).rejects.toMatchObject(REFUSAL)
    expect(Math.min(...old.counts, ...upgraded.counts)).toBe(2)
  })

  it('refuse a newcomer whose table has nothing of what a member of the first release has landed', async () => {
    const [{ groupId, open }, topic] = [newGroup(), await createTopic({ partitions: 4 })]
    const old = await firstReleaseMember(groupId, topic, 4)
    await produce(topic, [{ value: 'landed' }])
    await old.commit('1')
    await expect((await open('other', reading(topic))).started).rejects.toMatchObject(REFUSAL)
    expect(new Set(old.counts)).toEqual(new Set([4]))
  })

  it("exit with 2 beside the first, and land everything once that is only a crashed member's ghost", async () => {
    const lake = await kafkaLake({ partitions: 2, dataset: { batch: { maxAge: '50ms' } } })
    for (const partition of [0, 1]) await lake.produce(lake.good(`p${partition}`), partition)
    const first = lake.run()
    await eventually(async () => expect(await lake.ids()).toEqual(['p0', 'p1']))
    Object.assign(lake.json, { workers: 2 }).datasets[0].name = 'second'
    const refused = await sluice(lake, 'run --until-caught-up')
    expect([refused.status, refused.err]).toEqual([2, expect.stringContaining('sluice: kafka.groupId: ')])
    expect(first.log.match(/"msg":"assigned"/g)).toHaveLength(1)

    first.kill('SIGKILL')
    const [{ members }] = (await withAdmin((admin) => admin.describeGroups([lake.json.kafka.groupId]))).groups
    expect(members).toHaveLength(1)
    lake.json.workers = 1
    await lake.produce(lake.good('later'))
    expect(await lake.run('--until-caught-up').status).toBe(0)
    lake.json.datasets[0].name = 'events'
    expect(await lake.run('--until-caught-up').status).toBe(0)
    for (const table of ['events', 'second']) expect(await lake.ids(table)).toEqual(['later', 'p0', 'p1'])
  })
})
