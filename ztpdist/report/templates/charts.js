// The charts, on BokehJS. It reads dollar signs as mathematics, so users' labels stay outside them.

const BLUE = "#0072b2", ORANGE = "#d55e00", GREY = "#999";
const whole = number => Math.round(number).toLocaleString("en");

function figure(element, options) {
  const plot = Bokeh.Plotting.figure({sizing_mode: "stretch_both", tools: [], toolbar_location: null, ...options});
  plot.xgrid.visible = false;
  plot.yaxis.minor_tick_line_color = plot.xaxis.minor_tick_line_color = null;
  plot.xaxis.major_label_policy = new Bokeh.NoOverlap();
  plot.yaxis.axis_label_text_font_style = "normal";
  const show = async () => {
    const view = await Bokeh.Plotting.show(plot, element);
    await view.ready;
    element.picture = () => view.export().canvas.toDataURL();
  };
  return [plot, show];
}

function namedTicks(plot, names) {
  plot.xaxis.formatter = new Bokeh.CustomJSTickFormatter({
    args: {names: names.map(name => name.replace(/[$\\]/g, ""))},
    code: "return names[tick] ?? ''",
  });
  plot.xaxis.ticker = new Bokeh.AdaptiveTicker({min_interval: 1, desired_num_ticks: 5});
}

// Columns to a point: the fewest that fit, in hours, days or weeks, so that nights draw no stripes.
function binning(span, points) {
  const day = data.day, weeks = data.dated && pace * day < 1.5 * 864e5;
  const sizes = [1, day / 24, day, ...[1, 4, 13, 52].map(n => n * day * (weeks ? 7 : 1))];
  const size = sizes.find(size => size % data.width === 0 && size && span / size <= points);
  return size ?? data.width * Math.ceil(span / data.width / points);
}

function duration(size) {
  const minutes = size < data.day ? size * 1440 / data.day : size * pace / 6e4;
  const units = [["year", 525960], ["month", 43830], ["week", 10080], ["day", 1440], ["hour", 60], ["minute", 1]];
  const near = ([, length]) => minutes > 0.9 * length && Math.abs(minutes / length - Math.round(minutes / length)) < 0.03;
  const [unit, length] = data.dated && units.find(near) || ["step", minutes / size];
  const count = Math.round(minutes / length);
  return count === 1 ? unit : `${count} ${unit}s`;
}

// Returns a function that draws a `view` of some series, with a `stretch` of it shaded.
async function seriesChart(element, view, stretch, onSelect) {
  const [x_range, y_range] = [new Bokeh.Range1d(), new Bokeh.Range1d()];
  const [plot, show] = figure(element, {x_range, y_range, x_axis_type: data.dated ? "datetime" : "linear"});
  const source = new Bokeh.ColumnDataSource({data: {x: [], peers: [], expected: [], recorded: []}});
  const shade = new Bokeh.BoxAnnotation({fill_color: ORANGE, fill_alpha: 0.1, line_alpha: 0, level: "underlay"});
  plot.add_layout(shade);
  for (const [field, line_color] of [["peers", GREY], ["expected", ORANGE], ["recorded", BLUE]]) {
    plot.step({x: {field: "x"}, y: {field}, source, line_color, line_width: 1.5, mode: "after"});
  }
  plot.yaxis.formatter = new Bokeh.NumeralTickFormatter({format: "0,0.[00]"});
  plot.yaxis.ticker = new Bokeh.BasicTicker({desired_num_ticks: 4});
  plot.xaxis.formatter = new Bokeh.DatetimeTickFormatter({days: "%d %b", months: "%b %Y", hours: "%H:%M", context: null});
  if (!data.dated) namedTicks(plot, times);
  if (onSelect) {
    plot.add_tools(new Bokeh.BoxSelectTool({dimensions: "width", renderers: []}));
    plot.on_event("selectiongeometry", ({geometry: {x0, x1}}) => {
      const at = x => labelled.findLast(step => position(step) <= x) ?? labelled[0];
      onSelect({start: at(Math.min(x0, x1)), stop: at(Math.max(x0, x1)) + 1});
    });
  }

  function draw(view, stretch) {
    const size = binning(view.stop - view.start, clamp(element.clientWidth / 2.5, 150, 400));
    const first = view.start - view.start % size, own = summed({...view, start: first, stop: view.stop + size});
    const inside = stretch && stretch.start >= view.start && stretch.stop <= view.stop;
    const factor = scale(own.usual, own.peers, view, inside && stretch) || scale(own.usual, own.peers, view);
    const alone = seriesIn(view.where).length === data.seriesGroup.length;
    const points = {x: [], peers: [], expected: [], recorded: []};
    for (let start = first; start < view.stop; start += size) {
      const part = name => own[name].subarray(...columnsOf({start, stop: start + size}));
      const values = part("recorded").filter(value => value >= 0);
      const stretched = size / Math.min(size, steps - start);  // The record may end inside the last.
      points.x.push(position(start));
      points.recorded.push(values.length ? stretched * sum(values) : NaN);
      points.expected.push(stretched * sum(part("expected")));
      points.peers.push(alone ? NaN : stretched * factor * sum(part("peers")));
    }
    const highest = Math.max(1, ...[...points.recorded, ...points.expected].filter(Number.isFinite));
    for (const [name, values] of Object.entries(points)) values.push(name === "x" ? position(view.stop) : values.at(-1));
    source.data = points;
    x_range.setv({start: position(view.start), end: position(view.stop)});
    y_range.setv({start: -0.03 * highest, end: 1.08 * highest});
    shade.setv({visible: !!stretch, left: position(stretch?.start ?? 0), right: position(stretch?.stop ?? 0)});
    plot.yaxis.axis_label = `Per ${duration(size)}`;
  }
  draw(view, stretch);
  await show();
  return draw;
}

// `rows` have a period's name, its change and the ends of its interval.
async function changeChart(element, rows) {
  const [plot, show] = figure(element, {x_range: new Bokeh.Range1d({start: -0.5, end: rows.length - 0.5})});
  const x = [...rows.keys()], [y, y0, y1] = [1, 2, 3].map(at => rows.map(row => row[at] ?? NaN));
  plot.line({x: [-0.5, rows.length], y: [0, 0], line_color: GREY});
  plot.segment({x0: x, x1: x, y0, y1, line_color: BLUE, line_width: 2});
  plot.scatter({x, y, size: 9, color: BLUE});
  plot.yaxis.formatter = new Bokeh.NumeralTickFormatter({format: "+0.[0]%"});
  namedTicks(plot, rows.map(row => row[0]));
  element.replaceChildren();
  await show();
}
