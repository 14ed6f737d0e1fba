import type { PartitionName } from '../core/source.ts'
import { escapeSegment } from '../store/paths.ts'

// Every file that Sluice keeps beside a table's rows and log. docs/formats.md says what each one holds.

// From the store's root.

export const SLUICE_FOLDER = '_sluice'
export const STORE_ID_PATH = `${SLUICE_FOLDER}/store-id`
/** Tickets and assignments, which the tasks of all tables share. */
export const BOARD_FOLDER = `${SLUICE_FOLDER}/tasks`
/** Has a folder for each table's state, named by the state's id. */
export const STATES_FOLDER = `${SLUICE_FOLDER}/tables`
/** Below it, each table of a catalog has a folder that stands in for its own: `<namespace>/<name>`. */
export const CATALOGED_FOLDER = `${SLUICE_FOLDER}/catalog`

export const joiningPath = (token: string) => `${SLUICE_FOLDER}/joining/${escapeSegment(token)}`

// From a table's `state`.

export const LETTERS_FOLDER = 'letters'
export const PROPOSED_IDS_FOLDER = 'proposed-ids'
export const OUTBOX_FOLDER = 'outbox'
export const FILE_CLAIMS_FOLDER = 'files'
export const TASKS_FOLDER = 'tasks'
export const ATTEMPTS_FOLDER = 'attempts'
export const LEVELS_FOLDER = 'levels'
export const WAITING_FOLDER = 'waiting'
export const COMMIT_COPIES_FOLDER = 'commits'
export const OWNERS_FOLDER = 'owners'
export const ERASED_FOLDER = 'erased'
export const CLOCK_FOLDER = 'clock'

export const DATASET_ATTEMPTS_PATH = `${ATTEMPTS_FOLDER}/dataset.json`
/** In the log's state, as the current table may not exist. */
export const MERGE_ATTEMPTS_PATH = `${ATTEMPTS_FOLDER}/merge.json`

export const partitionAttemptsPath = ({ topic, partition }: PartitionName) =>
  `${ATTEMPTS_FOLDER}/topics/${escapeSegment(topic)}/${partition}.json`

export const outboxPath = (slot: string, number: number) => `${OUTBOX_FOLDER}/${escapeSegment(slot)}/${number}.json`

export const fileClaimPath = (head: string, number: number) => `${FILE_CLAIMS_FOLDER}/${head}.${number}.json`

/** The files that an erase has yet to delete, of snapshots that it has removed. */
export const FORGOTTEN_FILES_PATH = 'forgotten-files.json'

export const erasedPath = (number: number) => `${ERASED_FOLDER}/${number}.json`

export const levelsPath = (slot: string) => `${LEVELS_FOLDER}/${escapeSegment(slot)}.json`

// From a table's folder. Another engine's vacuum may delete these, and nothing is lost.

/** Holds the state's id, for those who cannot read the log or have not read it lately. */
export const HINT_PATH = `${SLUICE_FOLDER}/state`
/** Holds the id on which writers have agreed before the table's first commit. A copy of the folder agrees anew. */
export const proposalPath = (name: string) => `${PROPOSALS_FOLDER}/${escapeSegment(name)}`
export const PROPOSALS_FOLDER = `${SLUICE_FOLDER}/proposals`
/** Has a file for each copy of the state that was begun, named by the copy's id. */
export const DRAFTS_FOLDER = `${SLUICE_FOLDER}/drafts`

// In format 1, a table's state is in the table's own folder.

export const FORMAT_1_LETTERS = '_dead_letters'
export const FORMAT_1_FOLDERS = [FORMAT_1_LETTERS, SLUICE_FOLDER]
