import { SluiceError } from '../../core/errors.ts'

/** Another writer got there first. Nothing has landed, and the work starts again from what the table now says. */
export class FencedError extends SluiceError {
  constructor() {
    super('FENCED', 'another writer has moved the table on')
  }
}
