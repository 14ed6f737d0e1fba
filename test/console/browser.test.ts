import { execFile } from 'node:child_process'
import { resolve } from 'node:path'
import { promisify } from 'node:util'
import { expect, it } from 'vitest'
import { FAULTS, OrderGenerator } from '../../src/cli/demo/orders.ts'
import { dlqLake, withDlq } from '../operations/letters/helpers.ts'
import { BAD, eventually, retryThen } from '../sink/helpers.ts'
import { describeWithBrowser } from '../support/browser.ts'
import { createLake } from '../support/lake.ts'
import { busyLake } from './busy-lake.ts'
import { consoleFor, startConsole } from './helpers.ts'

const MINUTE = 60_000
const PHONE = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true }

/** Four hours of a shop: a producer that cuts events short now and then, a lost schema, a clock at zero, and a parked partition. */
async function shop() {
  const lake = withDlq(await createLake())
  lake.json.datasets = [
    { name: 'orders', topics: ['orders'], key: 'string', batch: { maxEvents: 1000 } },
    { name: 'payments', topics: ['payments'], failurePolicy: retryThen(3, undefined) },
  ]
  const orders = new OrderGenerator(lake.registry)
  const partitions = lake.source.createTopic('orders', 3)
  const start = Math.floor(Date.now() / (5 * MINUTE)) * 5 * MINUTE - 240 * MINUTE
  for (let minute = 0; minute < 240; minute++) {
    const time = start + minute * MINUTE
    const outage = Math.round(22 * Math.exp(-(((minute - 160) / 22) ** 2)))
    const faults = [
      ...Array(1 + ((minute * minute) % 7 > 1 ? 2 : 0)).fill(FAULTS[0]),
      ...Array(outage).fill('unknownSchemaId'),
      ...Array(minute >= 60 && minute < 95 ? 5 : 0).fill('otherRecord'),
    ]
    const good = Array.from({ length: 20 }, () => orders.good(time))
    partitions[minute % 3].append([...good, ...faults.map((fault) => orders.bad(fault, time))])
  }
  partitions[0].append([orders.bad(FAULTS[0], 0)])
  const [payments] = lake.source.createTopic('payments')
  payments.append([orders.good(start), orders.bad('invalidUtf8', start)])
  await lake.catchUp().catch((error) => expect(error.message).toContain('parked'))
  payments.append(Array.from({ length: 1200 }, (_, second) => orders.good(start + 1000 * second)))
  return lake
}

/** With SCREENSHOTS set to a folder, keeps a picture of the page there. docs/console.png is that of the overview. */
async function settle(page, name) {
  await page.locator('main:not(:has([aria-busy=true]))').waitFor()
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: true })
}

/** Collects script errors, breaches of the content policy, dialogs, and requests to other hosts. */
function watch(page, url) {
  const faults = []
  page.on('pageerror', (error) => faults.push(error.message))
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()))
  page.on('dialog', (dialog) => faults.push(dialog.message()))
  page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()))
  return faults
}

/** The texts that reach past the screen's sides, or need a box to be scrolled sideways. */
const offScreen = (page) =>
  page.locator('body *').evaluateAll((all) =>
    all
      .filter((each) => {
        const { left, right, width } = each.getBoundingClientRect()
        return width > 0 && (left < 0 || right > 390)
      })
      .map((each) => each.outerHTML.slice(0, 80)),
  )

const focused = (page) => page.evaluate(() => document.activeElement.textContent.trim())

async function tabTo(page, text) {
  for (let presses = 0; !text.test(await focused(page)); presses++) {
    expect(presses).toBeLessThan(30)
    await page.keyboard.press('Tab')
  }
}

/** Lets the page's own time pass until the check holds. */
const inTime = (page, check) =>
  eventually(async () => {
    await page.clock.runFor(5000)
    await check()
  })

describeWithBrowser('the console in a browser', (newPage) => {
  it('leads from the overview to a dataset, its current table and a query, on any screen', async () => {
    const lake = await busyLake()
    const url = await consoleFor(lake, { broker: lake.source })
    const page = await newPage()
    const faults = watch(page, url)
    await page.goto(url)
    await page.getByRole('link', { name: 'orders', exact: true }).click()
    await page.waitForURL(/dataset\?name=orders/)
    await settle(page, 'dataset')
    expect(await page.locator('#columns').innerText()).toMatch(/Version 20 .*added\s+customer.tier\s+string/s)
    expect(await page.locator('#files').innerText()).toMatch(/Partitions\s+3.*state=PAID/s)
    expect(await page.locator('.chart .bar:has(.lag)').count()).toBeGreaterThan(10)
    await page.getByRole('link', { name: 'Spark' }).click()
    await page.waitForURL(/engine=spark/)
    expect(await page.locator('#query code').textContent()).toMatch(
      /^CREATE TABLE `orders` .*;\nSELECT \* FROM `orders`/,
    )
    expect(await page.locator('#current').innerText()).toMatch(/Rows\s+46\s.*Marked as deleted\s+38\s/s)
    await page.locator('#current a').click()
    await page.getByText('The current table of').waitFor()
    await settle(page, 'dataset-current')

    for (const [name, options] of Object.entries({ dark: {}, phone: PHONE })) {
      const other = await newPage({ ...options, colorScheme: name === 'dark' ? 'dark' : 'light' })
      await other.goto(`${url}dataset?name=orders`)
      await other.locator('#latest summary').click()
      await settle(other, `dataset-${name}`)
      if (name === 'phone') expect(await offScreen(other)).toEqual([])
    }
    expect(faults).toEqual([])
  })

  it('leads from the overview to the failing byte of one letter', async () => {
    const lake = await shop()
    const url = await consoleFor(lake, { broker: lake.source })
    const page = await newPage()
    const faults = watch(page, url)
    await page.goto(url)
    await settle(page, 'overview')
    const { total } = await lake.dlqJson('summary')
    expect(await page.getByRole('row', { name: /^orders ok/ }).innerText()).toContain(total.toLocaleString('en-US'))
    expect(await page.locator('.attention').innerText()).toMatch(
      /parked.*payments\/0.*Mend the cause first.*sluice resume --dataset payments/s,
    )
    expect(await page.getByRole('row', { name: /^payments parked/ }).innerText()).toContain('1,201')
    expect(await page.locator('#tasks').textContent()).toContain('orders/compact')
    expect(await page.locator('.chart a').count()).toBe(48)
    expect(await page.locator('main').innerText()).toMatch(/Not in the chart: 1 far earlier.*only previews/s)

    await page.locator('.legend').getByText('MALFORMED_BODY').click()
    await page.waitForURL(/cause=MALFORMED_BODY/)
    await settle(page, 'letters')
    const ids = () => page.locator('tbody td:first-child').allInnerTexts()
    const firstPage = await ids()
    await page.getByText('Next page').first().click()
    await page.getByText(/^51–100 of /).waitFor()
    const listed = (await lake.dlq('list --cause MALFORMED_BODY --limit 100')).out.match(/^\S+/gm)
    expect([...firstPage, ...(await ids())]).toEqual(listed)

    await page.getByLabel('Key').fill('order-00000021')
    await page.getByRole('button', { name: 'Filter' }).click()
    await page.waitForURL(/key=/)
    await page.getByText('orders/0/20').click()
    await page.waitForURL(/letter\?/)
    await settle(page, 'letter')
    expect(await page.getByRole('row', { name: /^id / }).innerText()).toContain('"order-00000021"')
    expect(await page.getByRole('row', { name: /cannot be read/ }).innerText()).toContain('customer.name')
    const { value, cause } = await lake.dlqJson('show orders/0/20')
    const failing = Buffer.from(value, 'base64').toString('hex', cause.byte, cause.byte + 1)
    expect(await page.locator('.hex mark').first().innerText()).toBe(failing)
    expect(faults).toEqual([])
  })

  it('shows an event’s text as text, and copies a command that the shell reads as it is meant', async () => {
    const nasty = `"'><img src=x onerror=alert(1)></code><script>alert(2)</script> $(echo x) \`echo y\``
    const lake = await dlqLake()
    const value = Buffer.concat([lake.write({ id: nasty, msg: null }), Buffer.from('<b>')])
    lake.send([{ value, key: Buffer.from(nasty), headers: [{ key: nasty, value: Buffer.from(nasty) }] }, BAD])
    await lake.catchUp()
    const { url } = await startConsole(lake)
    const page = await newPage({ permissions: ['clipboard-read', 'clipboard-write'] })
    const faults = watch(page, url)

    await page.goto(`${url}letters?${new URLSearchParams({ key: nasty })}`)
    expect(await page.getByLabel('Key').inputValue()).toBe(nasty)
    await page.getByRole('button', { name: 'Copy' }).click()
    await page.getByText('Copied').waitFor()
    const copied = await page.evaluate(() => navigator.clipboard.readText())
    const script = `sluice() { "$NODE" "$MAIN" "$@"; }; ${copied} --json`
    const env = { NODE: process.execPath, MAIN: resolve('dist/cli/main.js') }
    const { stdout } = await promisify(execFile)('/bin/sh', ['-c', script], { cwd: lake.folder, env })
    expect(JSON.parse(stdout)).toMatchObject({ matched: 1 })

    await page.getByText('events/0/0').click()
    expect(await page.getByRole('row', { name: /^id / }).innerText()).toContain(JSON.stringify(nasty))
    expect(await page.locator('#headers').innerText()).toContain(`${nasty}: `)
    expect(await page.locator('main :is(img, script, b)').count()).toBe(0)
    expect(faults).toEqual([])
  })

  it('signs in with the token, and keeps itself fresh', async () => {
    const lake = await dlqLake()
    const token = 'a-token-of-some-length'
    const { url, child } = await startConsole({ ...lake, json: { ...lake.json, http: { token } } })
    const page = await newPage({ httpCredentials: { username: 'me', password: token } })
    await page.clock.install()
    await page.goto(url)
    await page.getByText('There are no dead letters').waitFor()
    const soon = (text) =>
      eventually(async () => {
        await page.clock.runFor(15_000)
        expect(await page.locator('main').innerText()).toContain(text)
      })
    lake.send([BAD])
    await lake.catchUp()
    await soon('JSON text')
    child.kill()
    await soon('Sluice does not answer')
  })

  it('has everything on a phone’s screen', async () => {
    const lake = await shop()
    const url = await consoleFor(lake, { broker: lake.source })
    const page = await newPage(PHONE)
    for (const [name, path] of Object.entries({ overview: '', letters: 'letters', letter: 'letter?id=orders/0/20' })) {
      await page.goto(url + path)
      if (name === 'overview') await page.getByText('Tasks:').click()
      await settle(page, `phone-${name}`)
      expect(await offScreen(page), name).toEqual([])
    }
    expect((await page.locator('.hex mark').first().boundingBox()).y).toBeLessThan(PHONE.viewport.height)
  })

  it('can be used by keyboard, and a refresh keeps the focus, the scroll position and what is open', async () => {
    const lake = await shop()
    const url = await consoleFor(lake, { broker: lake.source })
    const page = await newPage({ viewport: { width: 1240, height: 500 } })
    const faults = watch(page, url)
    await page.clock.install()
    await page.goto(url)
    await settle(page, 'keyboard')
    await tabTo(page, /^Tasks:/)
    await page.keyboard.press('Enter')
    await tabTo(page, /^see one$/)
    const link = await page.evaluateHandle(() => document.activeElement)
    const scrolled = await page.evaluate(() => scrollY)
    expect(scrolled).toBeGreaterThan(0)

    // Enough for the smallest kind to move past the one that has the focus.
    const orders = new OrderGenerator(lake.registry)
    const [partition] = (await lake.source.partitions()).filter(({ topic }) => topic === 'orders')
    partition.append(Array.from({ length: 2000 }, () => orders.bad('otherRecord', Date.now())))
    await lake.catchUp().catch((error) => expect(error.message).toContain('parked'))
    const total = (await lake.dlqJson('summary')).total.toLocaleString('en-US')
    await inTime(page, async () => expect(await page.getByText(total, { exact: true }).count()).toBe(2))
    expect(await link.evaluate((element) => element === document.activeElement)).toBe(true)
    expect(await page.evaluate(() => scrollY)).toBe(scrolled)
    expect(await page.locator('#tasks').getAttribute('open')).toBe('')

    await page.locator('.legend a').last().focus()
    for (const key of ['Tab', 'Home', 'ArrowRight']) await page.keyboard.press(key)
    const [, start, count] = /^(.*): (\d+) /.exec(await focused(page))
    await page.keyboard.press('Enter')
    await page.getByText(`1–${count} of ${count}`).waitFor()
    expect(await page.getByLabel('Since').inputValue()).toBe(start)

    await page.goto(`${url}letters`)
    await settle(page, 'all-letters')
    for (const [turn, shown] of [
      [/^Next/, '51–100'],
      [/^Previous/, '1–50'],
    ]) {
      await tabTo(page, turn)
      await page.keyboard.press('Enter')
      await page.locator('#list:focus h2', { hasText: ` ${shown} ` }).waitFor()
    }
    expect(faults).toEqual([])
  })

  it('notices by itself that the server hangs, and then shows neither ok nor a rate', async () => {
    const lake = await dlqLake()
    lake.send(lake.good('a'))
    await lake.catchUp()
    const { url, child } = await startConsole(lake)
    const page = await newPage()
    await page.clock.install()
    await page.goto(url)
    await page.getByRole('row', { name: /^events ok/ }).waitFor()
    expect(await page.locator('.age').first().innerText()).toMatch(/^as of \d{4}-.*, \d+ s ago$/)
    child.kill('SIGSTOP')
    await inTime(page, async () => expect(await page.getByRole('row', { name: /^events unknown 1 –/ }).count()).toBe(1))
    await page.clock.runFor(3 * MINUTE)
    await settle(page, 'hung')
    expect(await page.getByRole('alert').first().innerText()).toBe(
      'Sluice does not answer. These figures are out of date.',
    )
    expect(await page.locator('.age').first().innerText()).toMatch(/, [34] min ago$/)
    child.kill('SIGCONT')
    await inTime(page, async () => expect(await page.getByRole('row', { name: /^events ok/ }).count()).toBe(1))
  })

  it('filters by what it prints, names a wrong box once, and shows the list’s own filter after Back', async () => {
    const lake = await dlqLake({ dataset: { key: 'avro' } })
    const key = lake.writer({ type: 'long' }, 'events-key')
    lake.send([111, 222].map((id) => ({ key: key(id), value: BAD, timestamp: Date.UTC(2026, 2, 1, 9, 0, id, 500) })))
    await lake.catchUp()
    const page = await newPage()
    await page.goto(`${await consoleFor(lake)}letters`)
    const cell = (label) => page.locator(`td[data-label=${label}]`)
    async function filterBy(label, text) {
      await page.getByLabel(label, { exact: true }).fill(text)
      await Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')])
      await settle(page, `filter-${label}`)
    }
    await filterBy('Since', ` ${await cell('Time').last().innerText()} `)
    expect(await cell('Key').allInnerTexts()).toEqual(['222'])

    await page.getByLabel('Cause', { exact: false }).first().selectOption('LIMIT_EXCEEDED')
    await filterBy('Since', 'soon')
    expect(await page.locator('.problem').allInnerTexts()).toEqual([expect.stringMatching(/^Since: must be a time/)])
    expect(await page.locator('[aria-invalid=true]:focus').getAttribute('name')).toBe('since')

    await page.goBack()
    await page.getByText('1–1 of 1').waitFor()
    expect(await page.getByLabel('Since').inputValue()).toBe('2026-03-01 09:03:42')
    expect(await page.locator('select[name=cause]').inputValue()).toBe('')
    expect(await page.locator('#list').innerText()).toMatch(/replay --since '2026-03-01 09:03:42'\n.*only previews/s)

    await filterBy('Since', '')
    await filterBy('Key', '111')
    await page.getByText('events/0/0').click()
    expect(await page.locator('dl').innerText()).toMatch(/Key\s+111\n/)
  })
})
