import { expect, it } from 'vitest'
import { eventually } from '../../sink/helpers.ts'
import { dlqLake, lost, start } from './helpers.ts'

const NEVER = '() => new Promise(() => {})'

async function lakeWithLetter() {
  const lake = await dlqLake()
  lake.send([lost('ada')])
  await lake.catchUp()
  return lake
}

it('names a parser or a transform that hangs, stops at once, and still shows the bytes', async () => {
  const [parsed, mended] = [await lakeWithLetter(), await lakeWithLetter()]
  parsed.json.datasets[0].parser = { module: parsed.file('parser.mjs', `export default () => ({ parse: ${NEVER} })`) }
  mended.file('mend.mjs', `export default ${NEVER}`)
  for (const lake of [parsed, mended]) lake.file('sluice.json', lake.json)

  async function interrupt(lake, words, notice: RegExp) {
    const { child, done } = start(lake, words)
    let logged = ''
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (logged += chunk))
    await eventually(() => expect(logged).toMatch(notice))
    const stoppedAt = Date.now()
    child.kill('SIGINT')
    expect((await done).err).toMatch(/stopped|cancelled/)
    expect(Date.now() - stoppedAt).toBeLessThan(5000)
  }
  const [shown] = await Promise.all([
    start(parsed, 'dlq show').done,
    interrupt(parsed, 'dlq replay', /waits for the parser plugin .*parser\.mjs/),
    interrupt(parsed, 'dlq replay --yes', /waits for the parser plugin .*parser\.mjs/),
    interrupt(mended, 'dlq replay --yes --transform mend.mjs', /waits for the transform mend\.mjs/),
  ])
  expect(shown).toMatchObject({ status: 0, out: expect.stringMatching(/parser\.mjs has not answered for 10 s.*ada/s) })
  for (const lake of [parsed, mended]) expect(await lake.letters()).toMatchObject([{ attempts: [{}] }])
}, 60_000)
