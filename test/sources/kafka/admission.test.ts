import { expect, it } from 'vitest'
import { judge } from '../../../src/sources/kafka/group/admission.ts'

const member = (id, store, tables, since?) => ({
  id,
  admitted: new Set(),
  claim: { store, tables: Object.entries(tables), since },
})

const refused = (members) => [...judge(members, 9)].flatMap(([id, verdict]) => ('refusal' in verdict ? id : [])).sort()

it('refuses the same one of two deployments that come together, whichever of their members do', () => {
  const tables = { x: 'x', y: 'y' }
  expect(refused([member('1', 'a', tables), member('2', 'b', tables)])).toEqual(['2'])
  expect(refused([member('1', 'b', tables), member('2', 'a', tables), member('3', 'b', tables)])).toEqual(['1', '3'])
})

it("gives a refused member's other topics to whoever comes next", () => {
  const members = [member('1', 'a', { x: 'x' }, 1), member('2', 'b', { x: 'x', y: 'y' }), member('3', 'c', { y: 'y' })]
  expect(refused(members)).toEqual(['2'])
})

it("passes a deployment's rank on to its new members, but not for a topic that another has", () => {
  const running = [member('1', 'a', { x: 'x' }, 1), member('2', 'b', { y: 'y' }, 2)]
  const verdicts = judge([...running, member('3', 'a', { x: 'x', z: 'z' }), member('4', 'a', { x: 'x', y: 'y' })], 9)
  expect([verdicts.get('3'), verdicts.get('4')]).toEqual([{ since: 1, doubtful: [] }, { refusal: { topic: 'y' } }])
})
