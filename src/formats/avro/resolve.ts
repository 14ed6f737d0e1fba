import { type CauseKind, messageOf, NonRecoverableEventError } from '../../core/errors.ts'
import { isDropped } from '../../engine/dropped.ts'
import { pairColumns } from '../../engine/field-names.ts'
import { PartCounter } from '../../engine/limits.ts'
import { AVRO_JSON, BRANCH, meaningOf } from '../../engine/meanings.ts'
import { type ColumnNode, isLeftOut } from '../../engine/tree.ts'
import { describeType, isStruct } from '../../engine/types.ts'
import { SIZED } from '../../engine/wasm/codes.ts'
import { isUnionStruct } from '../../engine/widening.ts'
import { NO_DEFAULT, NOT_IN_PINNED_SCHEMA, type Site } from '../causes.ts'
import type { PlanTarget } from '../format.ts'
import { conversionFor, logicalBetween } from './conversion.ts'
import { encodeDefault } from './encode.ts'
import { DURATION, isRecordName, lookalikes, namesRecords } from './fit.ts'
import { type Step, sequence, weightOf } from './plan.ts'
import {
  type AvroType,
  answersTo,
  branchesOf,
  branchName,
  type CollectionType,
  describeAvro,
  type RecordField,
  type RecordType,
} from './schema.ts'
import { itemCost } from './wire.ts'

const PROMOTIONS: Record<string, string[] | undefined> = {
  int: ['long', 'float', 'double'],
  long: ['float', 'double'],
  float: ['double'],
  string: ['bytes'],
  bytes: ['string'],
}

/**
 * Resolves what a writer wrote to a reader's schema by Avro's rules, and that to the table's columns. A dataset that
 * follows its writers passes the writer's schema as the reader's.
 */
export class Resolver {
  private readonly parts = new PartCounter()

  constructor(
    private readonly ignoreUnknownFields: boolean,
    private readonly onFeed?: PlanTarget['onFeed'],
  ) {}

  /** Fills the given top-level columns. */
  row(writer: AvroType, reader: AvroType, nodes: ColumnNode[]): Step {
    if (reader.kind !== 'record') {
      const node = nodesByField(['value'], nodes).get('value') as ColumnNode
      return sequence([this.value(writer, reader, node, 'value'), ...absent(nodes.filter((other) => other !== node))])
    }
    const branch = (type: AvroType) =>
      type.kind === 'record' && matches(type, reader)
        ? this.record(type, reader, nodes, '')
        : mismatch(
            '',
            type,
            `the event's type is ${describeAvro(type)}, but the dataset holds ${describeAvro(reader)}`,
            'other-record',
          )
    return writer.kind === 'union'
      ? { op: 'union', site: siteOf('', writer), branches: writer.branches.map(branch) }
      : branch(writer)
  }

  value(writer: AvroType, reader: AvroType, node: ColumnNode, path: string): Step {
    const { type, field } = node
    if (isDropped(type)) return skip(path, writer)
    const isJson = meaningOf(field) === AVRO_JSON && typeof type === 'string'
    const barred =
      isJson || isUnionStruct(type) ? undefined : lookalikes(branchesOf(reader), type, field, namesRecords(type))
    if (writer.kind !== 'union') return this.branch(writer, reader, node, path, barred)
    this.parts.add()
    if (isJson && needsBranchNames(writer)) return this.leaf(writer, reader, node, path)
    const branches = writer.branches.map((branch) =>
      this.branch(branch, reader === writer ? branch : reader, node, path, barred),
    )
    return { op: 'union', site: siteOf(path, writer), branches }
  }

  private branch(writer: AvroType, reader: AvroType, node: ColumnNode, path: string, barred?: Set<AvroType>): Step {
    this.parts.add(writer.kind === 'enum' ? 1 + writer.symbols.length / 20 : 1)
    const chosen = chooseBranch(writer, reader)
    if (!chosen) {
      return mismatch(
        path,
        writer,
        `${describeAvro(writer)} does not resolve to the dataset's ${describeReader(reader)}`,
      )
    }
    if (chosen.kind === 'null') return sequence(absent([node]))
    if (barred?.has(chosen)) {
      const why = `the table's column was not made for ${describeAvro(chosen)}, and could not tell it from another branch of the union`
      return mismatch(path, writer, why)
    }
    if (!isUnionStruct(node.type)) return this.resolved(writer, chosen, node, path)
    const child = node.children.find(({ field }) => field.metadata[BRANCH] === branchName(chosen))
    if (!child) return misfit(path, writer, node)
    return sequence([
      this.resolved(writer, chosen, child, path),
      { op: 'absent', from: node.from, to: child.from, def: node.def },
      { op: 'absent', from: child.to, to: node.to, def: node.def },
    ])
  }

  private resolved(writer: AvroType, reader: AvroType, node: ColumnNode, path: string): Step {
    const { type } = node
    if (isDropped(type)) return skip(path, writer)
    if (isLeftOut(node)) return misfit(path, writer, node)
    if (typeof type === 'string') return this.leaf(writer, reader, node, path)
    if (writer.kind === 'record' && isStruct(type))
      return this.record(writer, reader as RecordType, node.children, path)
    if (writer.kind === type.type) return this.blocks(writer, reader as CollectionType, node, path)
    if (logicalBetween(writer, reader)?.name !== 'duration' || describeType(type) !== describeType(DURATION)) {
      return misfit(path, writer, node)
    }
    const site = siteOf(path, writer)
    return sequence(
      node.children.map(({ from }) => ({ op: 'value', site, leaf: from, conversion: { kind: 'uint32' } })),
    )
  }

  private leaf(writer: AvroType, reader: AvroType, node: ColumnNode, path: string): Step {
    const conversion = conversionFor(writer, reader, node)
    if (!conversion) return misfit(path, writer, node)
    return { op: 'value', site: siteOf(path, writer, describeType(node.type)), leaf: node.from, conversion }
  }

  private blocks(writer: CollectionType, reader: CollectionType, node: ColumnNode, path: string): Step {
    const [key, value] = node.children
    const site = siteOf(path, writer)
    let item: Step
    if (writer.kind === 'array') item = this.value(writer.items, reader.items, key, `${path}[]`)
    else if (key.type !== 'string') return misfit(path, writer, node)
    else {
      item = sequence([
        { op: 'value', site: { ...site, what: 'map key' }, leaf: key.from, conversion: TEXT },
        this.value(writer.items, reader.items, value, `${path}{}`),
      ])
    }
    const empty: Step = { op: 'absent', from: node.from, to: node.to, def: node.def }
    const keyLeaf = writer.kind === 'map' ? key.from : undefined
    return { op: 'blocks', site, rep: node.rep + 1, cost: itemCost(writer, weightOf(item)), item, empty, keyLeaf }
  }

  private record(writer: RecordType, reader: RecordType, nodes: ColumnNode[], path: string): Step {
    const nameNode = nodes.find(({ field }) => isRecordName(field))
    const unfilled = new Set(nodes.filter((node) => node !== nameNode))
    const columns = nodesByField(
      reader.fields.map(({ name }) => name),
      [...unfilled],
    )
    const pathOf = ({ name }: RecordField) => (path ? `${path}.${name}` : name)
    const fill = (written: AvroType, field: RecordField): Step => {
      const node = columns.get(field.name)
      if (node) unfilled.delete(node)
      return node
        ? this.value(written, field.type, node, pathOf(field))
        : mismatch(pathOf(field), written, 'the table has no column for this field')
    }

    const fed = pairFields(writer, reader)
    const steps = writer.fields.map((written): Step => {
      const field = fed.get(written)
      const node = field && columns.get(field.name)
      if (node) this.onFeed?.(node.field, [written.name, ...written.aliases])
      if (field) return fill(written.type, field)
      this.parts.add()
      if (this.ignoreUnknownFields) return skip(pathOf(written), written.type)
      return mismatch(pathOf(written), written.type, NOT_IN_PINNED_SCHEMA, 'unknown-field')
    })
    const paired = new Set(fed.values())
    for (const field of reader.fields.filter((field) => !paired.has(field))) {
      steps.push(
        field.default === undefined
          ? mismatch(pathOf(field), field.type, NO_DEFAULT, 'missing-field')
          : { op: 'default', bytes: defaultOf(field, pathOf(field)), step: fill(field.type, field) },
      )
    }
    if (nameNode) steps.push(constantText(reader.name, nameNode, path))
    return sequence([...steps, ...absent([...unfilled])])
  }
}

function nodesByField(names: string[], nodes: ColumnNode[]): Map<string, ColumnNode> {
  const byColumn = new Map(nodes.map((node) => [node.field, node]))
  const paired = pairColumns(names, [...byColumn.keys()])
  return new Map(Array.from(paired, ([name, column]) => [name, byColumn.get(column) as ColumnNode]))
}

/** Makes columns null at their own level. */
export function absent(nodes: ColumnNode[]): Step[] {
  const steps: (Step & { op: 'absent' })[] = []
  for (const { from, to, def } of nodes) {
    const last = steps.at(-1)
    if (last?.to === from) last.to = to
    else steps.push({ op: 'absent', from, to, def: def - 1 })
  }
  return steps
}

const TEXT = { kind: 'bytes', size: SIZED, isText: true } as const

function constantText(text: string, { from }: ColumnNode, path: string): Step {
  const type = { kind: 'string' } as const
  const step = { op: 'value', site: siteOf(path, type), leaf: from, conversion: TEXT } as const
  return { op: 'default', bytes: encodeDefault(type, text), step }
}

const needsBranchNames = ({ branches }: { branches: AvroType[] }) =>
  branches.filter(({ kind }) => kind !== 'null').length > 1

/** An exact match goes before a promotion, as in Java, so that a long does not become a double needlessly. */
function chooseBranch(writer: AvroType, reader: AvroType): AvroType | undefined {
  const branches = branchesOf(reader).filter((branch) => matches(writer, branch))
  return branches.find((branch) => branchName(branch) === branchName(writer)) ?? branches[0]
}

function matches(writer: AvroType, reader: AvroType): boolean {
  if (writer === reader) return true
  const isSameName = !('name' in writer && 'name' in reader) || answersTo(reader, writer.name)
  const [from, to] = [writer.logical, reader.logical]
  // Avro asks for equal decimals, but one with as many digits on each side of the point holds every value too.
  if (from?.name === 'decimal' && to?.name === 'decimal')
    return isSameName && to.scale >= from.scale && to.precision - to.scale >= from.precision - from.scale
  if (writer.kind !== reader.kind) return PROMOTIONS[writer.kind]?.includes(reader.kind) ?? false
  if (writer.kind === 'fixed' && reader.kind === 'fixed' && writer.size !== reader.size) return false
  return isSameName
}

function defaultOf(field: RecordField, path: string): Buffer {
  try {
    return encodeDefault(field.type, field.default)
  } catch (error) {
    throw new NonRecoverableEventError(
      'SCHEMA_MISMATCH',
      `the default in the dataset's schema is wrong: ${messageOf(error)}`,
      { kind: 'missing-field', path },
    )
  }
}

const describeReader = (type: AvroType) => branchesOf(type).map(describeAvro).join(' or ')

const siteOf = (path: string, type: AvroType, detail = ''): Site => ({ path, what: describeAvro(type), detail })

const skip = (path: string, type: AvroType): Step => ({ op: 'skip', site: siteOf(path, type), type })

const mismatch = (path: string, type: AvroType, message: string, kind?: CauseKind): Step => ({
  op: 'mismatch',
  site: { ...siteOf(path, type, message), kind },
})

function misfit(path: string, writer: AvroType, node: ColumnNode): Step {
  const { type, field } = node
  const column = isLeftOut(node)
    ? describeType(type)
    : typeof type === 'string'
      ? (meaningOf(field) ?? type)
      : type.type
  return mismatch(path, writer, `${describeAvro(writer)} does not fit the table's ${column} column`)
}

/**
 * For each writer's field, the reader's field that it feeds. As Avro specifies, the reader's aliases rename the
 * writer's fields first, so an old name can be given to a new field.
 */
function pairFields(writer: RecordType, reader: RecordType): Map<RecordField, RecordField> {
  const written = new Map(writer.fields.map((field) => [field.name, field]))
  const fed = new Map<RecordField, RecordField>()
  /** By the name of a reader's field, the writer's field that is renamed to it. */
  const renamed = new Map<string, RecordField>()
  for (const field of reader.fields) {
    // A writer that declares the same alias has been through that renaming.
    const past = new Set(written.get(field.name)?.aliases)
    const old = field.aliases
      .filter((alias) => !past.has(alias))
      .map((alias) => written.get(alias))
      .find((candidate) => candidate && !fed.has(candidate))
    if (!old) continue
    fed.set(old, field)
    renamed.set(field.name, old)
  }

  const wanted = new Map(reader.fields.map((field) => [field.name, field]))
  const keepingNames = writer.fields.filter((field) => !fed.has(field))
  // No field is renamed to a name that another keeps. It keeps its own then, and so joins the list.
  for (const field of keepingNames) {
    const namesake = wanted.get(field.name)
    if (namesake) fed.set(field, namesake)
    else fed.delete(field)
    const displaced = renamed.get(field.name)
    if (displaced) keepingNames.push(displaced)
  }
  return fed
}
