// A person's choices: what they add to the totals, how the browser keeps them, and known.csv.
// A choice is "replace", "keep" or "out_of_service". Events carry theirs, and `marks` are the
// stretches of the person's own.

const marks = [];
const STORE = `ztpdist decisions 1 ${JSON.stringify(data.modes)}`;
const decided = () => [...data.events.filter(event => event.choice), ...marks];
const actionOf = ({choice}) => choice === "replace" ? "replace" : "keep";
const labelsOf = ({where}) => where.map((at, mode) => at < 0 ? null : data.labels[mode][at]);
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// All pages on a disk share one store. This tells the same counts from others with their labels.
function fingerprint({where, start, stop}) {
  function part(start, stop) {
    const [first, last] = columnsOf({start, stop});
    const rows = seriesIn(where).map(row => recorded.subarray(row * columns + first, row * columns + last));
    return sum(rows.map(counts => sum(counts.filter(count => count > 0))));
  }
  const margin = 8 * data.day;
  return [part(start, stop), start ? part(Math.max(start - margin, 0), start) : part(stop, stop + margin)];
}

function stored() {
  try {
    return JSON.parse(localStorage.getItem(STORE)) ?? [];
  } catch {
    return [];
  }
}

// The stretch of this record that a stored decision is about, if it has one.
function located(entry) {
  const where = entry.labels.map((label, mode) => label === null ? -1 : data.labels[mode].indexOf(label));
  const span = stepsBetween(...entry.times);
  if (!span || where.some((at, mode) => at < 0 && entry.labels[mode] !== null)) return null;
  return same(fingerprint({where, ...span}), entry.counts) ? {where, ...span} : null;
}

// An event takes over a decision that covers nearly all of it. One that ran to the end of a shorter
// record covers what has been added since.
function continues(event, entry, stretch) {
  const stop = entry.open ? steps : stretch.stop;
  const shared = Math.min(event.stop, stop) - Math.max(event.start, stretch.start);
  return entry.kind === event.kind && same(event.where, stretch.where) && !event.choice
    && event.start <= stretch.stop + data.day && shared >= 0.8 * (event.stop - event.start);
}

// Decisions about other counts stay in the store, and so do those that this fit was given.
const elsewhere = [];
for (const entry of stored()) {
  const stretch = located(entry);
  const event = stretch && data.events.find(event => continues(event, entry, stretch));
  const given = stretch && entry.known !== JSON.stringify(data.known)
    && data.known.some(row => same([row.where, row.start, row.stop], Object.values(stretch)));
  if (!stretch || given) elsewhere.push(entry);
  if (given) {
    const sequel = data.events.find(event => event.undecided && event.start >= stretch.stop && continues(event, entry, stretch));
    if (sequel) sequel.choice = entry.choice;
  } else if (event) event.choice = entry.choice;
  else if (stretch) marks.push({...stretch, kind: entry.kind, choice: entry.choice});
}

// False if the browser keeps nothing, as in some private windows.
function remember() {
  const entries = decided().map(stretch => ({
    labels: labelsOf(stretch),
    times: timesOf(stretch),
    counts: stretch.counts ??= fingerprint(stretch),
    kind: stretch.kind,
    choice: stretch.choice,
    open: stretch.stop > labelled.at(-1) - data.day,
    known: JSON.stringify(data.known),
  }));
  const others = elsewhere.filter(old => !entries.some(entry => same([old.labels, old.times], [entry.labels, entry.times])));
  try {
    localStorage.setItem(STORE, JSON.stringify([...others, ...entries]));
    return true;
  } catch {
    return false;
  }
}

// What the choices add to each group of the totals. Later stretches overrule earlier ones.
function adjustments() {
  const groups = new Map(), cells = new Map();
  const add = (group, amount) => groups.set(group, (groups.get(group) ?? 0) + amount);
  const flipped = data.events.filter(event => event.choice && actionOf(event) !== event.action);
  for (const event of flipped) for (const [group, amount] of event.by) add(group, amount);
  const covers = flipped.map(event => [event, new Set(seriesIn(event.where)), ...columnsOf(event)]);

  for (const mark of marks) {
    // The model's expected count has followed a fault that it did not see, so the peers are asked.
    const view = around(mark), {peers} = summed(view), [first, last] = columnsOf(mark);
    const guide = seriesIn(mark.where).length < data.seriesGroup.length ? peers : peers.fill(1);
    for (const row of seriesIn(mark.where)) {
      const factor = scale(guide.map((_, column) => usual(row * columns + column)), guide, view, mark) || 0;
      for (let column = first, cell = row * columns + first; column < last; column++, cell++) {
        const group = stepGroup.subarray(column * data.width, (column + 1) * data.width).find(group => group >= 0);
        if (group === undefined) continue;
        const [event] = covers.findLast(([, rows, from, to]) => rows.has(row) && from <= column && column < to) ?? [];
        const before = !event ? corrected(cell) : event.choice === "replace" ? expected[cell] : recorded[cell] || 0;
        const after = mark.choice === "replace" ? factor * guide[column] * (expected[cell] > 0) : recorded[cell] || 0;
        add(data.seriesGroup[row] + group, after - (cells.get(cell) ?? before));
        cells.set(cell, after);
      }
    }
  }
  return groups;
}

// With the decisions that this fit was given first, so that the file is all that the next one needs.
function knownFile() {
  const rows = [
    [...data.modes, "start", "end", "kind", "action", "probability"],
    ...data.known.map(row => [
      ...labelsOf(row), ...timesOf(row), row.kind,
      ...row.hasAction ? [row.replace ? "replace" : "keep", ""] : ["", +row.replace],
    ]),
    ...decided().map(own => [
      ...labelsOf(own), ...timesOf(own), own.choice === "out_of_service" ? own.choice : own.kind, actionOf(own), "",
    ]),
  ];
  // A spreadsheet would run text that starts like a formula.
  const field = value => `"${String(value ?? "").replace(/^(?=\s*[-=+@])/, "'").replaceAll('"', '""')}"`;
  return "\ufeff" + rows.map(row => row.map(field).join(",") + "\n").join("");
}
