// What the scripts share, and what `src/page/` and `src/views/diff/page.rs` hand them.

type Unit = "samples" | "ns" | "events" | "bytes" | "millionths";

interface Name {
  name: string;
  /** The name without what its brackets hold, if that differs. */
  outline?: string;
}

/** A node of a flame graph. */
interface Branching<T> {
  /** -1 for the root. */
  function: number;
  total: number;
  /** Those whose total is at least so much. */
  children(least: number): T[];
}

/** A filter in words, and the change of the address that takes it away. */
interface Chip {
  text: string;
  undo: Record<string, string | string[]>;
}

interface FunctionEntry extends Name {
  image: string;
}

interface EventEntry {
  name: string;
  unit: Unit;
  /** Whether it tells running, runnable and blocked apart. */
  hasStates: boolean;
  isEmpty: boolean;
  /** The filters that made the page, and what its inputs left out. */
  notes: string[];
  warnings: string[];
}

/** A process, a thread or a CPU. */
interface Member {
  title: string;
  /** What else the address may call it. */
  aliases: string[];
}

type Dimension = "process" | "thread" | "cpu";

interface TimeAxis {
  start: number;
  step: number;
  columns: number;
  /** For each edge of a column, if times are read by the clock: its label, and its form in `--time`. */
  clock: [string, string][] | null;
  /** The seconds and the value of each. */
  markers: [number, number][];
}

interface Waker {
  /** The title of its thread. */
  thread: string;
  /** Its innermost frames, and all of them. */
  place: string;
  stack: string;
}

interface SourceLine {
  file: string;
  line: number;
  text: string;
}

interface Listing {
  function: number;
  /** The number of its first instruction among those of all listings. */
  first: number;
  /** In the order of their files and numbers. */
  lines: SourceLine[];
  /** Each chain of inlined functions, outermost first. */
  chains: string[][];
  /** The address, the text, the source line or -1, and the chain. */
  instructions: [string, string, number, number][];
}

interface CodeEntry {
  listings: Listing[];
  /** Their number in all listings. */
  instructions: number;
  /** Why a function that is not listed has no code. */
  absence: string;
  hasSources: boolean;
  /** Where the stacks have no addresses: by event, each sampled instruction's number, self and calls. */
  fixed: [number, number, number][][] | null;
}

interface ProfileTables {
  functions: FunctionEntry[];
  events: EventEntry[];
  members: Record<Dimension, Member[]>;
  /** Each as KEY=VALUE. */
  labels: string[];
  labelSets: number[][];
  wakers: Waker[];
  axis: TimeAxis | null;
  /** Why there is no axis. */
  timeless: string;
  /** Why there are no samples. */
  emptiness: string;
  isSystemWide: boolean;
  code: CodeEntry;
}

interface DiffTables {
  verdict: string;
  /** The title, the inputs and what they hold. */
  sides: [string, string, string][];
  notes: string[];
  warnings: string[];
  header: string[];
  rows: (Name & { cells: string[]; verdict: string; isReal: boolean; sign: number })[];
  legend: string;
  functions: Name[];
  /** Parents first: the depth, the function, the width, the colour and the words. */
  frames: [number, number, number, string, string][];
  whole: [number, string];
}
