// Node has it, but only the browser's typings describe it.
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object
  Instance: new (module: object, imports: object) => { exports: unknown }
  Memory: new (pages: { initial: number }) => { buffer: ArrayBuffer }
}
