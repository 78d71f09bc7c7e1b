// The page's controls.

const byId = id => document.getElementById(id);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const cards = data.events.map((_, number) => byId(`event-${number}`));
const totalAt = [...byId("totals").tHead.rows[0].cells].findLastIndex(cell => cell.textContent === "Total");

function describe(stretch) {
  return `${labelsOf(stretch).filter(Boolean).join(", ") || "All series"}, ${timesOf(stretch).join(" to ")}`;
}

function refresh() {
  const moved = adjustments(), total = data.total + sum([...moved.values()]);
  [...byId("totals").tBodies[0].rows].forEach((row, n) => {
    const amount = moved.get(data.rows[n]) ?? 0;
    if (!amount && !row.classList.contains("moved")) return;
    row.classList.toggle("moved", !!amount);
    Object.assign(row.cells[totalAt], {className: "number total", textContent: whole(data.totals[n] + amount)});
  });
  data.events.forEach((event, n) => {
    for (const radio of cards[n].querySelectorAll("input")) radio.checked = radio.value === event.choice;
  });
  const given = data.known.map(row => `${describe(row)}: ${row.replace ? "replace" : "keep"}. This fit was given that.`);
  byId("decisions").replaceChildren(...given.map(textContent => make("li", {textContent})), ...decided().map(own => {
    const item = make("li", {textContent: `${describe(own)}: ${own.choice.replaceAll("_", " ")}. `});
    item.append(make("button", {textContent: "Undo", ariaLabel: `Undo ${describe(own)}`, onclick() {
      if (marks.includes(own)) marks.splice(marks.indexOf(own), 1);
      own.choice = undefined;
      update();
      byId("save").focus();
    }}));
    return item;
  }));
  const left = data.events.filter(event => event.undecided && !event.choice).length;
  byId("progress").textContent = `Total with your choices: ${whole(total)}. Left to decide: ${left}.`;
}

function update() {
  refresh();
  if (!remember()) byId("progress").append(" This browser will not remember them, so save before you leave.");
}

byId("save").onclick = () => {
  const href = URL.createObjectURL(new Blob([knownFile()], {type: "text/csv"}));
  make("a", {href, download: "known.csv"}).click();
  byId("save-section").scrollIntoView();
};

// The viewer of every series.

const form = byId("mark");
let view = {where: data.labels.map(() => 0), start: 0, stop: steps}, selected = null, drawView;
const pickers = data.labels.map((labels, mode) => {
  const select = make("select", {onchange: () => look({...view, where: pickers.map(own => own.selectedIndex - 1)})});
  for (const label of ["(all)", ...labels]) select.add(new Option(label));
  const label = make("label", {textContent: `${data.modes[mode]} `});
  label.append(select);
  byId("pickers").append(label, " ");
  return select;
});

function look(next, stretch = selected) {
  [view, selected] = [next, stretch];
  pickers.forEach((select, mode) => select.selectedIndex = view.where[mode] + 1);
  if (selected) [form.start.value, form.end.value] = timesOf(selected).map(time => time ?? "");
  byId("shown").textContent = `Showing ${timesOf(view).join(" to ")}.`;
  drawView?.(view, selected);
}

function move(shift, zoom) {
  const span = view.stop - view.start, length = Math.round(clamp(span * zoom, Math.min(8 * data.width, steps), steps));
  const focus = !shift && selected && selected.start >= view.start && selected.stop <= view.stop ? selected : view;
  const start = Math.round(clamp((focus.start + focus.stop) / 2 + shift * span - length / 2, 0, steps - length));
  look({...view, start, stop: start + length});
}

const moves = {earlier: [-0.5, 1], later: [0.5, 1], closer: [0, 1 / 3], further: [0, 3], whole: [0, Infinity]};
for (const [id, how] of Object.entries(moves)) byId(id).onclick = () => move(...how);
[form.start.placeholder, form.end.placeholder] = timesOf(view);

form.onsubmit = submit => {
  submit.preventDefault();
  const ends = [form.start, form.end].map(input => input.value.trim());
  const wellWritten = !data.dated || ends.every(text => /^\d{4}(-\d\d(-\d\d( \d\d:\d\d)?)?)?$/.test(text));
  const span = wellWritten && stepsBetween(...ends), choice = submit.submitter.value;
  byId("mark-error").textContent = span ? "" : `Give two times in the record, the earlier first, written like ${times[labelled[0]]}.`;
  if (!span) return;
  look(choice === "zoom" ? {...view, ...span} : view, span);
  if (choice === "zoom") return;
  marks.push({where: view.where, ...span, kind: "", choice});
  update();
};

// The events. Each chart is drawn as it comes near, and those not folded away anyway, to be printed.

const drawn = new Map();
let queue = Promise.resolve();
function drawCard(number) {
  const event = data.events[number], element = cards[number].querySelector(".chart");
  if (!drawn.has(number)) drawn.set(number, queue = queue.then(() => seriesChart(element, around(event), event)));
  return drawn.get(number);
}

const nearing = new IntersectionObserver(entries => {
  for (const {target, isIntersecting} of entries) if (isIntersecting) drawCard(cards.indexOf(target));
}, {rootMargin: "300px"});

data.events.forEach((event, number) => {
  nearing.observe(cards[number]);
  cards[number].onchange = ({target}) => {
    event.choice = target.value;
    update();
  };
  cards[number].querySelector("button").onclick = () => {
    look(around(event), event);
    byId("viewer").scrollIntoView();
    byId("closer").focus({preventScroll: true});
  };
});

// A canvas does not follow the width of the paper, but a picture of it does.
addEventListener("beforeprint", () => {
  for (const chart of document.querySelectorAll(".chart")) {
    chart.printed ??= chart.insertAdjacentElement("afterend", make("img", {className: "printed", alt: ""}));
    if (chart.picture && chart.clientWidth) chart.printed.src = chart.picture();
  }
});

function drawChange() {
  const numbers = JSON.parse(data.change), groups = new Map();
  [...byId("change").tBodies[0].rows].forEach((row, n) => {
    const labels = [...row.cells].slice(0, -4).map(cell => cell.textContent), period = labels.pop();
    const name = labels.join(", ") || "(all)";
    groups.set(name, [...groups.get(name) ?? [], [period, ...numbers[n]]]);
  });
  for (const name of groups.keys()) byId("change-of").add(new Option(name, name));
  byId("change-of").onchange = () => changeChart(byId("change-chart"), groups.get(byId("change-of").value));
  return byId("change-of").onchange();
}

look(view);
refresh();
document.documentElement.classList.add("ready");
const [first, ...others] = [...cards.keys()].filter(number => !cards[number].closest("details"));
if (first !== undefined) await drawCard(first);
drawView = await seriesChart(byId("viewer-chart"), view, selected, span => look(view, span));
if (byId("change")) await drawChange();
document.documentElement.classList.add("drawn");
for (const number of others) await new Promise(setTimeout).then(() => drawCard(number));
