// The counts that review.py packs into the page. A stretch is {where, start, stop}: an index in each
// mode that is not time, or -1 for all, and its steps from `start` up to but not including `stop`.

const data = JSON.parse(document.getElementById("review-data").textContent);

async function unpacked(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = letters.charCodeAt(n);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

// The numbers' first bytes are stored together, then their second ones, as that packs better.
async function plane(text) {
  const bytes = new Uint8Array(await unpacked(text)), size = bytes.length / 4;
  const words = new Uint32Array(size);
  for (let n = 0; n < size; n++) {
    words[n] = bytes[n] | bytes[size + n] << 8 | bytes[2 * size + n] << 16 | bytes[3 * size + n] << 24;
  }
  return new Float32Array(words.buffer);
}

const [recorded, expected, added] = await Promise.all([data.recorded, data.expected, data.added].map(plane));
const times = new TextDecoder().decode(await unpacked(data.times)).split("\n");
const stepGroup = new Int32Array(await unpacked(data.stepGroup));
const steps = times.length, columns = Math.ceil(steps / data.width);
const labelled = [...times.keys()].filter(step => times[step]);
const sum = values => values.reduce((total, value) => total + value, 0);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

const instant = step => Date.parse(times[step].replace(" ", "T").padEnd(16, "T00:00") + "Z");
const pace = data.dated ? (instant(labelled.at(-1)) - instant(labelled[0])) / (labelled.at(-1) - labelled[0]) : 1;

// Where a step begins on a chart's axis.
function position(step) {
  if (!data.dated) return step;
  const known = times[step] ? step : labelled.findLast(other => other < step) ?? labelled[0];
  return instant(known) + pace * (step - known);
}

function seriesIn(where) {
  return data.labels.reduce((rows, labels, mode) => {
    const own = where[mode] < 0 ? [...labels.keys()] : [where[mode]];
    return rows.flatMap(row => own.map(at => row * labels.length + at));
  }, [0]);
}

const corrected = cell => (recorded[cell] || 0) + added[cell];
// A peer with no value stands at its expected count, so that one which ends makes no step.
const usual = cell => Number.isNaN(recorded[cell]) ? expected[cell] : corrected(cell);
const network = new Float64Array(columns);
data.seriesGroup.forEach((_, row) => {
  for (let column = 0; column < columns; column++) network[column] += usual(row * columns + column);
});

// The sums over the series of a stretch, for each of its columns. Their peers are all the others.
function summed(stretch) {
  const own = {
    recorded: new Float64Array(columns).fill(NaN),
    expected: new Float64Array(columns),
    usual: new Float64Array(columns),
  };
  const [first, last] = columnsOf(stretch), peers = new Float64Array(columns);
  for (const row of seriesIn(stretch.where)) {
    for (let column = first, cell = row * columns + first; column < last; column++, cell++) {
      if (!Number.isNaN(recorded[cell])) own.recorded[column] = (own.recorded[column] || 0) + recorded[cell];
      own.expected[column] += expected[cell];
      own.usual[column] += usual(cell);
    }
  }
  for (let column = first; column < last; column++) peers[column] = Math.max(network[column] - own.usual[column], 0);
  return {...own, peers};
}

const columnsOf = ({start, stop}) => [Math.floor(start / data.width), Math.min(Math.ceil(stop / data.width), columns)];

// A stretch with the weeks around it, or with a few days if it lasts only hours.
function around({where, start, stop}) {
  const margin = Math.max(stop - start, (stop - start < data.day ? 7 : 21) * data.day);
  return {where, start: Math.max(start - margin, 0), stop: Math.min(stop + margin, steps)};
}

// What `guide` is multiplied by to match `values` in the `view`, leaving out the `stretch`.
function scale(values, guide, view, stretch) {
  const over = (array, part) => part ? sum(array.subarray(...columnsOf(part))) : 0;
  return (over(values, view) - over(values, stretch)) / (over(guide, view) - over(guide, stretch));
}

// The steps between two times as `known` reads them: an end with no clock time is its whole day.
function stepsBetween(first, last) {
  const start = labelled.find(step => data.dated ? times[step] >= first : times[step] === first);
  const end = labelled.findLast(step => data.dated ? times[step].slice(0, last.length) <= last : times[step] === last);
  return start <= end ? {start, stop: end + 1} : null;
}

function timesOf({start, stop}) {
  return [labelled.find(step => step >= start), labelled.findLast(step => step < stop)].map(step => times[step]);
}
