// Fetches the slow parts of a page, keeps them fresh, and copies commands. The server makes all markup.

import { morph } from './morph.js'

const SECOND = 1000
/** What a refresh may take, beyond its interval, before the figures count as old. */
const LEEWAY = 5 * SECOND
/** A refresh that takes this long is given up, as its connection may be dead. */
const LONGEST_WAIT = 60 * SECOND

function spanOf(millis) {
  const seconds = Math.max(0, Math.floor(millis / SECOND))
  const units = Object.entries({ d: 86_400, h: 3600, min: 60 })
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ['s', 1]
  return `${Math.floor(seconds / size)} ${unit}`
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text
}

/** One part of the page. It tells the age of its figures by its own clock, so a server that hangs cannot hide it. */
class Part {
  /** Why the last fetch brought no figures. */
  fault = ''
  isFetching = false
  askedAt = 0

  constructor(element) {
    this.element = element
    this.every = Number(element.dataset.every) * SECOND
    this.notice = element.querySelector('.notice')
    this.content = element.querySelector('.content')
  }

  async refresh() {
    if (this.isFetching) return
    this.isFetching = true
    this.askedAt = Date.now()
    try {
      // Not the page's own address, which may hold a password that fetch refuses.
      const url = new URL(this.element.dataset.part, location.origin + location.pathname)
      const response = await fetch(url, { signal: this.every > 0 ? AbortSignal.timeout(LONGEST_WAIT) : undefined })
      this.accept(response, await response.text())
    } catch {
      this.fault = 'Sluice does not answer.'
    }
    this.isFetching = false
    this.element.ariaBusy = 'false'
    this.showAge()
  }

  accept(response, text) {
    const template = document.createElement('template')
    const isMarkup = response.headers.get('content-type')?.startsWith('text/html')
    if (isMarkup) template.innerHTML = text
    if (!isMarkup || (!response.ok && this.figures)) {
      this.fault = (isMarkup ? template.content.textContent : text).trim().replace(/\.?$/, '.')
      return
    }
    const age = template.content.querySelector('[data-age]')?.dataset
    this.figures = age && { takenAt: Date.now() - Number(age.age), lasts: Number(age.lasts) + this.every + LEEWAY }
    this.fault = ''
    morph(this.content, template.content)
    for (const chart of this.content.querySelectorAll('.chart')) keepOneStop(chart)
  }

  showAge() {
    const { figures, fault, isFetching, askedAt, every } = this
    const age = figures ? Date.now() - figures.takenAt : 0
    const isOld = !!figures && (fault !== '' || age > figures.lasts)
    const isOverdue = isFetching && Date.now() - askedAt > LEEWAY
    const why = fault || (isOverdue ? 'Sluice does not answer.' : 'Sluice has no newer figures yet.')
    const waiting = every > 0 && !figures && isOverdue ? 'Sluice has not answered yet.' : ''
    setText(this.notice, isOld ? `${why} These figures are out of date.` : fault || waiting)
    this.element.classList.toggle('old', isOld)
    this.element.classList.toggle('unanswered', !figures && fault !== '')
    for (const each of this.content.querySelectorAll('[data-ago]')) setText(each, `, ${spanOf(age)} ago`)
    if (isOld)
      for (const each of this.content.querySelectorAll('[data-otherwise]')) setText(each, each.dataset.otherwise)
  }

  keepFresh() {
    const tick = () => {
      if (!document.hidden && Date.now() - this.askedAt >= this.every) void this.refresh()
      this.showAge()
    }
    setInterval(tick, SECOND)
    document.addEventListener('visibilitychange', tick)
  }
}

/** A chart is one stop for the Tab key, however many bars it has. */
function keepOneStop(chart, chosen = chart.querySelector('a[tabindex="0"]')) {
  const bars = [...chart.querySelectorAll('a')]
  for (const bar of bars) bar.setAttribute('tabindex', bar === (chosen ?? bars.at(-1)) ? '0' : '-1')
}

document.addEventListener('keydown', (event) => {
  const chart = event.target.closest('.chart')
  if (!chart || event.altKey || event.metaKey) return
  const bars = [...chart.querySelectorAll('a')]
  const at = bars.indexOf(event.target)
  const bar = bars[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: bars.length - 1 }[event.key]]
  if (!bar) return
  event.preventDefault()
  keepOneStop(chart, bar)
  bar.focus()
})

document.addEventListener('click', async ({ target }) => {
  if (!target.matches('[data-copy]')) return
  const code = target.previousElementSibling
  try {
    await navigator.clipboard.writeText(code.textContent)
  } catch {
    // A page that is not on loopback or HTTPS has no clipboard, so there the command is left selected.
    return getSelection().selectAllChildren(code)
  }
  target.textContent = 'Copied'
  await new Promise((resolve) => setTimeout(resolve, 1.5 * SECOND))
  target.textContent = 'Copy'
})

// A page that Back brings out of the browser's memory still holds what was typed into it.
addEventListener('pageshow', ({ persisted }) => persisted && document.querySelector('form')?.reset())

/** Leads to the box at fault, or to the list of which the reader has turned a page. */
function leadTheWay() {
  const box = document.querySelector('form')?.elements[document.querySelector('[data-box]')?.dataset.box]
  box?.setAttribute('aria-invalid', 'true')
  box?.setAttribute('aria-describedby', 'fault')
  if (document.activeElement !== document.body) return
  const target = box ?? document.getElementById(location.hash.slice(1))
  target?.focus({ preventScroll: true })
  target?.scrollIntoView({ block: box ? 'nearest' : 'start' })
}

const parts = [...document.querySelectorAll('[data-part]')].map((element) => new Part(element))
for (const part of parts) if (part.every > 0) part.keepFresh()
await Promise.all(parts.map((part) => part.refresh()))
leadTheWay()
