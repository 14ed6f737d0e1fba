import { symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { expect, it } from 'vitest'
import { folderWith } from '../../support/folder-with.ts'
import { describeWithKafka } from '../../support/kafka.ts'
import { runDemo } from './run-demo.ts'

describeWithKafka('the demo with Java', () => {
  it('runs on Kafka', { timeout: 180_000 }, async () => {
    const folder = folderWith()
    symlinkSync(resolve('.cache'), join(folder, 'sluice'))
    const { stdout } = await runDemo(folder, { PATH: process.env.PATH, XDG_CACHE_HOME: folder })
    expect(stdout).toContain('Starting Apache Kafka')
    expect(stdout).not.toContain('without Kafka')
  })
})
