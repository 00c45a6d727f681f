// The flags above the ruler: a line through all ranks for the cause, and for each fault and restart.

const FLAGS_TRIED_MAX = 60;
const FLAG_DRIFT_MAX = 200;

/** Those in sight, the most important first. `turn` orders flags of the same time. */
function flagsInSight() {
  const flags = jobRow.marks.filter((mark) => mark.kind !== "error").map(
      (mark) => ({time: mark.begin, turn: mark.kind === "fault" ? 0 : 3, colour: mark.kind, text: mark.name}));
  const cause = view.cause;
  if (cause) {
    const text = cause === firstCause ? `first cause: ${cause.kind}` : cause.kind;
    flags.unshift({time: cause.onset, turn: 1, colour: "cause", text, isCause: true});
    if (cause.time > cause.onset) flags.push({time: cause.time, turn: 2, colour: "cause", text: "noticed"});
  }
  for (const flag of flags) flag.x = Math.round(view.xOf(flag.time));
  return flags.filter((flag) => flag.x >= GUTTER && flag.x <= view.width);
}

/** Labels in the order of their times, each as near to its line as it can be. Null if they do not fit. */
function placeLabels(flags) {
  const labels = flags.toSorted((one, other) => one.time - other.time || one.turn - other.turn).map(
      (flag) => ({flag, width: Math.min(300, pen.measureText(flag.text).width + 13)}));
  let edge = GUTTER;
  for (const [index, label] of labels.entries()) {
    const {x, isCause} = label.flag;
    const givesWay = !isCause && labels[index + 1]?.flag.x < x + label.width;
    label.left = Math.max(edge, givesWay ? x - 2 - label.width : x - 1);
    edge = label.left + label.width + 2;
  }
  edge = view.width;
  for (const label of labels.toReversed()) {
    label.left = Math.min(label.left, edge - label.width);
    edge = label.left - 2;
  }
  const fits = ({flag, left, width}) =>
    left >= GUTTER && Math.abs(flag.x - clamp(flag.x, left, left + width)) <= FLAG_DRIFT_MAX;
  return labels.every(fits) ? labels : null;
}

function labelsFor(flags) {
  setFont(11, 700);
  let labels = [];
  for (const flag of flags.slice(0, FLAGS_TRIED_MAX))
    labels = placeLabels([...labels.map((label) => label.flag), flag]) ?? labels;
  return labels;
}

function paintFlags() {
  const flags = flagsInSight();
  for (const {x, colour, isCause} of flags.toReversed())
    strokeLine(colour, [[x, 24], [x, view.height]], isCause ? [] : [4, 3], isCause ? 2 : 1);
  for (const {flag, left, width} of labelsFor(flags)) {
    strokeLine(flag.colour, [[clamp(flag.x, left + 1, left + width - 1), 19], [flag.x, 24]]);
    fillBox(flag.colour, left, 2, width, 18);
    writeWithin(flag.text, "card", left + 6, 11.5, width - 12);
  }
}

