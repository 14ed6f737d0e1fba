// The parts of a type's full name, such as `shop.v1.Order`.

export const shortName = (name: string) => name.slice(name.lastIndexOf('.') + 1)

/** Empty if it has none. */
export const namespaceOf = (name: string) => name.slice(0, Math.max(0, name.lastIndexOf('.')))
