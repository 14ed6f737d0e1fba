// Brings a part of the page up to date in place. What stays keeps its focus, its selection and its scroll position.

/** The reader's own state, of which the server knows nothing. */
const KEPT = ['open', 'tabindex']

const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || node.classList?.[0] || ''}`

/** Gives `parent` the content of `wanted`, whose nodes it may take. */
export function morph(parent, wanted) {
  const spare = new Map()
  for (const node of parent.childNodes) spare.set(keyOf(node), [...(spare.get(keyOf(node)) ?? []), node])
  const nodes = [...wanted.childNodes].map((next) => {
    const node = spare.get(keyOf(next))?.shift()
    if (node) update(node, next)
    return node ?? next
  })
  for (const node of [...spare.values()].flat()) node.remove()
  // A node that is moved loses the focus, so the others are moved around the one that has it.
  const fixed = nodes.find((node) => node.contains(document.activeElement))
  let previous = null
  for (const node of nodes) {
    const place = previous ? previous.nextSibling : parent.firstChild
    if (node !== place && node !== fixed) parent.insertBefore(node, place)
    previous = node
  }
}

function update(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== next.data) node.data = next.data
    return
  }
  for (const name of node.getAttributeNames())
    if (!next.hasAttribute(name) && !KEPT.includes(name)) node.removeAttribute(name)
  for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value)
  morph(node, next)
}
