// The run's data, arranged in rows. Times are nanoseconds.

const run = JSON.parse(byId("run").textContent);
const firstCause = run.causes[0];
const culprits = new Set(firstCause?.culprits);

const INSTANTS = new Set(["fault", "error", "restart", "log"]);
/** These lie over a rank's whole row. */
const OVERLAYS = new Set(["lost", "held"]);
const SCOPE_LANES_MAX = 3;
const WORK_LANES_MAX = 4;

function readSpans() {
  const spans = [];
  for (let at = 0; at < run.spans.length; at += 9) {
    const [rank, kind, ending, caption, begin, length, queued, firstEvent, lastEvent] =
        run.spans.slice(at, at + 9);
    const [name, note, place] = run.captions[caption];
    spans.push({
      rank, kind: run.kinds[kind], ending: run.endings[ending], name, note,
      place: run.places[place], begin, end: begin + length, queued, firstEvent, lastEvent,
      lane: null,
    });
  }
  return spans;
}

/** Spans in the order in which they begin. They overlap only where a row has run out of lanes. */
class Lane {
  constructor(isForScopes, index) {
    this.isForScopes = isForScopes;
    this.index = index;
    this.spans = [];
    this.latestEnds = [];
  }

  get end() { return this.latestEnds.at(-1) ?? 0; }

  add(span) {
    span.lane = this;
    this.spans.push(span);
    this.latestEnds.push(Math.max(this.end, span.end));
  }

  /** Calls `visit` for each span that touches that time. */
  forEachBetween(from, to, visit) {
    const spans = this.spans;
    let index = bisect(spans.length, (each) => this.latestEnds[each] >= from);
    for (; index < spans.length && spans[index].begin <= to; ++index) {
      if (spans[index].end >= from) visit(spans[index]);
    }
  }
}

class Row {
  constructor(rank) {
    this.rank = rank;
    this.spans = [];
    this.scopeLanes = [];
    this.workLanes = [];
    this.overlays = [];
    this.marks = [];
  }

  add(span) {
    this.spans.push(span);
    if (INSTANTS.has(span.kind)) return this.marks.push(span);
    if (OVERLAYS.has(span.kind)) return this.overlays.push(span);
    const isScope = span.kind === "scope";
    const lanes = isScope ? this.scopeLanes : this.workLanes;
    let lane = lanes.find((each) => each.end <= span.begin);
    if (!lane && lanes.length < (isScope ? SCOPE_LANES_MAX : WORK_LANES_MAX))
      lanes.push((lane = new Lane(isScope, lanes.length)));
    (lane ?? lanes.at(-1)).add(span);
  }
}

const spans = readSpans();
const jobRow = new Row(-1);
const rows = Array.from({length: run.ranks}, (_, rank) => new Row(rank));
const rowOf = (rank) => rows[rank] ?? jobRow;
for (const span of spans) rowOf(span.rank).add(span);

const flows = [];
for (let at = 0; at < run.flows.length; at += 2)
  flows.push({from: spans[run.flows[at]], to: spans[run.flows[at + 1]]});

/** What best explains a rank's state at that time: its trouble, its work, or the last thing it did. */
function spanAt(rank, time) {
  const merit = (span) => {
    if (span.end < time) return 0;
    if (span.kind === "lost" || span.kind === "error") return 4;
    if (span.kind === "scope" || span.kind === "queued") return 1;
    return span.ending === "finished" ? 2 : 3;
  };
  let best = null;
  for (const span of rowOf(rank).spans) {
    if (span.begin > time) break;
    if (!best || merit(span) >= merit(best)) best = span;
  }
  return best;
}

