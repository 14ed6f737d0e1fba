declare module 'seek-bzip' {
  interface Input {
    readByte(): number
    read(into: Buffer, at: number, length: number): number
  }
  const bunzip: { decode(input: Input, output: { writeByte(byte: number): void }): void }
  export default bunzip
}
