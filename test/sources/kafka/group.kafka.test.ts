import { expect, it } from 'vitest'
import { createTopic, describeWithKafka, uniqueName, withAdmin } from '../../support/kafka.ts'
import { eventually, openSource } from '../../support/kafka-source.ts'

describeWithKafka('the group', () => {
  it('shares partitions, keeps those that stay, and takes over when a member leaves', async () => {
    const options = { topics: [await createTopic({ partitions: 4 })], groupId: uniqueName(), sessionTimeout: 120_000 }
    const first = await openSource(options).start()
    const all = first.assigned
    expect(all).toHaveLength(4)
    const second = await openSource(options).start()
    await eventually(() => expect([first.assigned.length, second.assigned.length]).toEqual([2, 2]))
    expect(new Set([...first.names(), ...second.names()]).size).toBe(4)
    for (const partition of first.assigned) expect(all).toContain(partition)
    expect(await second.source.partitions()).toHaveLength(4)
    const members = [first, second].map(({ source }) => source.membership.self)
    const roster = { leader: members[0], members: members.toSorted() }
    expect([first.source.membership, second.source.membership]).toMatchObject([roster, roster])
    await second.source.stop()
    expect(second.source.membership).toBeUndefined()
    await eventually(() => expect(first.assigned).toHaveLength(4))
    expect([...first.lines, ...second.lines]).toEqual([])
  })

  it('joins again after a freeze longer than its session', async () => {
    const member = await openSource({ topics: [await createTopic()], sessionTimeout: 1000 }).start()
    const before = member.assigned
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500)
    await eventually(() => expect(member.lines[0]).toContain('the group dropped this member'))
    await eventually(() => expect(member.assigned[0]).toBe(before[0]))
  })

  it('gives each member only topics that it subscribes to', async () => {
    const [left, right, groupId] = [await createTopic({ partitions: 3 }), await createTopic(), uniqueName()]
    const first = await openSource({ topics: [left], groupId }).start()
    const second = await openSource({ topics: [right], groupId }).start()
    expect([first.names(), second.names()]).toEqual([[0, 1, 2].map((n) => `${left}/${n}`), [`${right}/0`]])
  })

  it('waits for a missing topic without creating it, then follows its partitions', async () => {
    const topic = uniqueName()
    const member = await openSource({ topics: [topic] }).start()
    expect(await member.source.partitions()).toEqual([])
    expect(member.assigned).toEqual([])
    expect(await withAdmin((admin) => admin.listTopics())).not.toContain(topic)
    await createTopic({ topic })
    await eventually(() => expect(member.names()).toEqual([`${topic}/0`]))
    await withAdmin((admin) => admin.createPartitions({ topicPartitions: [{ topic, count: 2 }] }))
    await eventually(() => expect(member.names()).toEqual([`${topic}/0`, `${topic}/1`]))
    expect(member.lines).toEqual([expect.stringContaining(`topic ${topic} does not exist`)])
  })

  it("picks up topics by pattern, but not excluded ones or Kafka's own", async () => {
    const prefix = uniqueName()
    const topicPatterns = [{ include: new RegExp(`^${prefix}|^__`, 'g'), exclude: [/-skip$/] }]
    const member = await openSource({ topicPatterns }).start()
    for (const suffix of ['skip', 'a', 'b']) await createTopic({ topic: `${prefix}-${suffix}` })
    await eventually(() => expect(member.names()).toEqual([`${prefix}-a/0`, `${prefix}-b/0`]))
  })
})
