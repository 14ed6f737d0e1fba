import { rm } from 'node:fs/promises'
import { checkAgreement, checkCounts } from './checks.mjs'
import { interrupted, measure, python, say } from './tools.mjs'

/**
 * Runs the peers in turn on one workload, `rounds` times or, for slow ones, `slowRounds`, and checks every output.
 * A peer that fails, or lands the wrong rows, gets a `failure` and runs no more. With `countsOnly`, outputs are
 * neither compared nor queried.
 */
export async function race(stage, workload, peers, rounds, { slowRounds = rounds, countsOnly = false } = {}) {
  const loaded = await stage.load(workload)
  const { partitions } = workload
  const eventsFor = ({ mostEvents = Infinity }) =>
    mostEvents < loaded.events ? mostEvents - (mostEvents % partitions) : loaded.events
  const results = peers.map((peer) => ({
    peer: peer.name,
    events: eventsFor(peer),
    skipped: peer.cannotRun?.(workload) || undefined,
    runs: [],
  }))
  const head = Math.ceil(
    Math.min(...results.filter(({ skipped }) => !skipped).map(({ events }) => events)) / partitions,
  )
  const references = {}

  /** Every run's rows are counted. Their contents are compared in a peer's first run. */
  async function checkTable(peer, job, first, queries) {
    const summary = JSON.parse(
      await python('summarize.py', [JSON.stringify({ ...job, ...peer.checkAs, head, checksums: first, queries })]),
    )
    checkCounts(summary, job.events - loaded.bad)
    if (first) checkAgreement(references, 'head', peer.name, summary.head)
    if (first && job.events === loaded.events) {
      checkAgreement(references, 'all', peer.name, { ...summary.all, 'the number of folders': summary.folders })
    }
    const letters = loaded.bad > 0 ? await peer.checkLetters?.(job, loaded, summary) : undefined
    return { outputBytes: summary.bytes, files: summary.files, querySeconds: summary.querySeconds, letters }
  }

  async function runOnce(peer, events, { first = false, queries = false, settings }) {
    const job = { ...stage.job(workload, loaded, events), ...settings }
    try {
      const cost = await measure(await peer.command(job))
      return { ...cost, ...(await (peer.check?.(job) ?? checkTable(peer, job, first, queries))) }
    } finally {
      await rm(job.output, { recursive: true, force: true })
    }
  }

  for (let round = 1; round <= rounds; round++) {
    for (const [index, result] of results.entries()) {
      if (result.skipped || result.failure || (peers[index].slow && round > slowRounds)) continue
      say(`${workload.name}: ${result.peer}, run ${round} of ${rounds}`)
      try {
        const peer = peers[index]
        result.runs.push(await runOnce(peer, result.events, countsOnly ? {} : { first: round === 1, queries: true }))
        if (round === rounds && peer.likeSluice) {
          say(`${workload.name}: ${result.peer} with Sluice's encodings, untimed`)
          result.likeSluiceBytes = (await runOnce(peer, result.events, { settings: peer.likeSluice })).outputBytes
        }
      } catch (error) {
        interrupted.throwIfAborted()
        result.failure = error.message
      }
    }
  }
  return { workload: workload.name, events: loaded.events, eventBytes: loaded.bytes / loaded.events, results }
}
