import { existsSync, readFileSync } from 'node:fs'
import { expect, it } from 'vitest'
import { listTasks } from '../../src/index.ts'
import { lost, withDlq } from '../operations/letters/helpers.ts'
import { BAD, eventually, REC } from '../sink/helpers.ts'
import { kafkaLake } from '../sink/kafka-lake.ts'
import { describeWithKafka } from '../support/kafka.ts'
import { sluice } from './helpers.ts'

const LETTERS = 300

const pidOf = (node) => Number(/:(\d+)/.exec(node)[1])

describeWithKafka('three daemons', () => {
  it('share tasks, and finish a replay whose runner is killed', { timeout: 120_000 }, async () => {
    // Small letter files and steps, so that the replay lasts.
    const lake = withDlq(await kafkaLake({ partitions: 3, dataset: { batch: { maxEvents: 2, maxAge: '50ms' } } }))
    const ids = Array.from({ length: LETTERS }, (_, index) => `${index}`)
    await lake.produce([...lake.good('a', 'b', 'c'), BAD, ...ids.map((id) => lost(id))])
    expect(await lake.run('--until-caught-up').status).toBe(0)
    lake.json.datasets[0].schemaOverrides = { 77: lake.file('rec.avsc', REC) }
    const daemons = [lake.run(), lake.run(), lake.run()]
    const pids = () => daemons.map(({ log }) => JSON.parse(log.split('\n')[0]).pid)
    const shareOf = ({ log }) => [...log.matchAll(/"partitions":(\d+)/g)].at(-1)?.[1]
    await eventually(() => expect(daemons.map(shareOf)).toEqual(['1', '1', '1']))
    await eventually(() =>
      expect(existsSync(lake.path(`_sluice/tasks/groups/${lake.json.kafka.groupId}.json`))).toBe(true),
    )

    const replay = sluice(lake, 'dlq replay --yes --json')
    await eventually(async () => expect((await lake.ids()).length).toBeGreaterThan(3))
    const { node } = JSON.parse(readFileSync(lake.statePath('tasks/replay/1.running.json'), 'utf8'))
    daemons[pids().indexOf(pidOf(node))].kill('SIGKILL')
    expect(await replay).toMatchObject({ status: 3, json: [{ matched: LETTERS + 1, landed: LETTERS, failed: 1 }] })

    expect((await sluice(lake, 'compact --yes --json')).json[0].tables).toMatchObject([{ addedFiles: 1 }])
    expect(await sluice(lake, 'vacuum --retention 0s --log-retention 0s --yes')).toMatchObject({ status: 0, err: '' })
    const tasks = (await listTasks(lake.config())).filter(({ recurring }) => !recurring)
    expect(tasks.map(({ state }) => state)).toEqual(['done', 'done', 'done'])
    expect(tasks[0].node).not.toBe(node)
    expect(pids()).toContain(pidOf(tasks[2].node))
    expect(await lake.ids()).toEqual([...ids, 'a', 'b', 'c'].sort())
    expect(await sluice(lake, 'audit --kafka')).toMatchObject({ status: 0 })
  })
})
