// Draws the time per step. A step is as wide as it lasted, on the axis of time that the maps have too.

const CHART = {top: 24, height: 140};
const TONES = {loss: '--loss', own: '--own', faint: '--doubt'};

// Three digits, as gvarp's sentences have them.
function durationText(seconds) {
  for (const [unit, scale] of [['s', 1], ['ms', 1e3], ['µs', 1e6], ['ns', 1e9]]) {
    const rounded = Number((seconds * scale).toPrecision(3)), digits = Math.max(2 - Math.floor(Math.log10(rounded)), 0);
    if (rounded >= 1) return `${(seconds * scale).toLocaleString('en', {minimumFractionDigits: digits, maximumFractionDigits: digits})}\u00a0${unit}`;
  }
  return '0\u00a0s';
}

function stepRows({step, count, startNs, meanNs, longestNs, expectedNs}) {
  return step.map((first, i) => ({
    first, count: count[i], start: startNs[i] / 1e9, end: (startNs[i] + count[i] * meanNs[i]) / 1e9,
    mean: meanNs[i] / 1e9, longest: longestNs[i] / 1e9, expected: expectedNs[i] / 1e9,
  }));
}

const during = (rows, from, to) => rows.filter(row => row.end > from && row.start < to);

// As axis_top_s in steps.py, for the steps in view.
function axisTop(rows, {usualStepsShown, rareShare}) {
  if (!rows.length) return 0;
  const sorted = rows.toSorted((a, b) => b.longest - a.longest);
  let rare = rareShare * rows.reduce((sum, row) => sum + row.count, 0);
  const common = sorted.find(row => (rare -= row.count) < 0).longest;
  const usual = Float64Array.from(rows, row => row.expected).sort()[rows.length >> 1];
  return Math.max(Math.min(sorted[0].longest, Math.max(usualStepsShown * usual, 1.25 * common)), usual);
}

// Charts share their scale, so that two runs can be compared by eye.
function makeChartFrame({frame, charts, layout}) {
  const tops = charts.map(chart => axisTop(during(chart.rows, frame.fromS, frame.toS), layout));
  const topS = 1.15 * Math.max(...tops) || 1, {top, height} = CHART;
  return {...frame, top, height, topS, fullHeight: top + height + 24, yOfStep: seconds => top + height * (1 - Math.min(seconds / topS, 1))};
}

// For each column of pixels, the steps in it. A step weighs by how much of the column it fills.
function inColumns(rows, {fromS, toS}, count) {
  const columns = Array.from({length: count}, () => ({filled: 0, mean: 0, expected: 0, longest: 0}));
  const columnOf = seconds => clamp((seconds - fromS) / (toS - fromS) * count, 0, count);
  for (const row of during(rows, fromS, toS)) {
    const from = columnOf(row.start), to = columnOf(row.end);
    for (let x = Math.floor(from); x < to; x++) {
      const column = columns[x], filled = Math.min(to, x + 1) - Math.max(from, x);
      column.filled += filled;
      column.mean += (row.mean - column.mean) * filled / column.filled;
      column.expected += (row.expected - column.expected) * filled / column.filled;
      column.longest = Math.max(column.longest, row.longest);
    }
  }
  return columns;
}

// The finding that a stretch of time belongs to. One that lasts all run has no slower steps to show.
const findingsDuring = (findings, from, to) =>
  findings.filter(({start_s, end_s, pattern}) => pattern !== 'throughout' && end_s > from && start_s < to);

function drawChart(scene, chart) {
  const frame = scene.chartFrame, {left, top, width, height, fromS, toS, yOfStep} = frame, bottom = top + height;
  chart.element.style.height = `${frame.fullHeight}px`;
  const pen = blank(chart.below, frame), colour = Object.fromEntries(
    ['--step', '--longest', '--ink', '--page', ...Object.values(TONES)].map(name => [name, cssColour(name)]));
  drawTimeAxis(pen, {...scene, frame});
  drawStepAxis(pen, frame);
  const count = Math.round(width * devicePixelRatio), px = width / count, columnS = (toS - fromS) / count;
  const columns = inColumns(chart.rows, frame, count), marked = scene.marks.map(mark => mark.finding), usual = new Path2D();
  columns.forEach(({filled, mean, expected, longest}, index) => {
    if (!filled) return;
    const x = left + index * px, from = fromS + index * columnS, [finding] = findingsDuring(marked, from, from + columnS);
    const bar = (name, low, high) => Object.assign(pen, {fillStyle: colour[name]}).fillRect(x, yOfStep(high), px, yOfStep(low) - yOfStep(high));
    bar('--longest', 0, longest);
    bar('--step', 0, mean);
    if (finding && mean > expected) bar(TONES[finding.tone], expected, mean);
    // The line is broken where it jumps, as it would hide the bars of regular longer steps.
    const joins = columns[index - 1]?.filled && Math.abs(yOfStep(expected) - yOfStep(columns[index - 1].expected)) < 2;
    usual[joins ? 'lineTo' : 'moveTo'](x, yOfStep(expected));
    usual.lineTo(x + px, yOfStep(expected));
  });
  // Steps that are wide enough to count are told apart.
  pen.fillStyle = colour['--page'];
  const inView = during(chart.rows, fromS, toS);
  if (inView.length < width / 5) {
    for (const row of inView) if (row.start > fromS) pen.fillRect(Math.round(frame.xOfTime(row.start)), top, 1, height);
  }
  Object.assign(pen, {strokeStyle: colour['--ink'], lineWidth: 1}).setLineDash([4, 3]);
  pen.stroke(usual);
  drawChartMarks(pen, frame, chart.marks, inView);
  Object.assign(pen, {fillStyle: cssColour('--faint')}).fillRect(left, bottom, width, 1);
}

function drawStepAxis(pen, {left, width, topS, yOfStep}) {
  const stepNs = roundStep(topS * 1e9 / 5), power = clamp(Math.floor(Math.log10(topS * 1e9 / 2) / 3), 0, 3);
  pen.textAlign = 'right';
  for (let ns = 0; ns <= topS * 1e9; ns += stepNs) {
    const y = Math.round(yOfStep(ns / 1e9));
    Object.assign(pen, {fillStyle: cssColour('--line')}).fillRect(left, y, width, 1);
    Object.assign(pen, {fillStyle: cssColour('--faint')}).fillText(ns ? `${ns / 1000 ** power} ${['ns', 'µs', 'ms', 's'][power]}` : 0, left - 6, y + 1, left - 6);
  }
}

// Names the phases, the restarts and the steps that are too long for the axis, as far as there is room.
function drawChartMarks(pen, frame, marks, rows) {
  const {left, top, width, height, fromS, toS} = frame, taken = [];
  const xOf = seconds => clamp(frame.xOfTime(seconds), left, left + width);
  const label = (text, wantedX, y) => {
    const size = pen.measureText(text).width + 6, x = Math.min(wantedX, left + width - size);
    if (taken.some(other => other.y === y && x < other.x + other.size && other.x < x + size)) return;
    taken.push({x, y, size});
    Object.assign(pen, {fillStyle: cssColour('--page'), globalAlpha: 0.85}).fillRect(x, y - 7, size, 14);
    Object.assign(pen, {fillStyle: cssColour('--ink'), globalAlpha: 1, textAlign: 'left'}).fillText(text, x + 3, y + 1);
  };
  const inView = marks.filter(mark => mark.end_s > fromS && mark.start_s < toS);
  for (const {kind, start_s, end_s} of inView) {
    const x = xOf(start_s);
    if (kind === 'restart') Object.assign(pen, {fillStyle: hatch(pen)}).fillRect(x, top, Math.max(xOf(end_s) - x, 2), height);
    if (kind === 'phase' && start_s > fromS) Object.assign(pen, {fillStyle: cssColour('--faint')}).fillRect(Math.round(x), top, 1, height);
  }
  for (const row of rows.filter(row => row.longest > frame.topS).sort((a, b) => b.longest - a.longest).slice(0, 50)) {
    label(`↑ ${durationText(row.longest)}`, xOf(row.start) + 2, top + 9);
  }
  for (const mark of inView) label(shortened(mark.label, 30), xOf(mark.start_s) + 2, top + height - 9);
}

// The slowest step under a pixel, so that a narrow spike can be pointed at.
function stepAt({panel, across}, {fromS, toS, width}) {
  const time = fromS + across * (toS - fromS), reach = (toS - fromS) / width;
  const near = during(panel.rows, time - reach, time + reach), exact = near.find(row => row.start <= time && time < row.end);
  if (exact && exact.end - exact.start > 3 * reach) return {time, row: exact};
  return {time, row: near.reduce((slowest, row) => row.longest > slowest.longest ? row : slowest, near[0])};
}

// Above the steps: a line for as long as each finding lasted, the cursor and the dragged span.
function drawChartOverlay(scene, chart) {
  const {chartFrame: frame, cursor, dragged} = scene, {left, top, width, height} = frame;
  const pen = blank(chart.above, frame), xOf = seconds => clamp(frame.xOfTime(seconds), left, left + width);
  for (const {finding} of scene.marks.toReversed()) {
    if (finding.end_s < frame.fromS || finding.start_s > frame.toS) continue;
    const x = xOf(finding.start_s);
    pen.fillStyle = cssColour(TONES[finding.tone]);
    pen.fillRect(x, top - 7, Math.max(xOf(finding.end_s) - x, 2), finding === scene.selected ? 4 : 2);
  }
  Object.assign(pen, {fillStyle: cssColour('--ink'), globalAlpha: 0.25});
  if (dragged) {
    pen.fillRect(left + dragged[0] * width, top, (dragged[1] - dragged[0]) * width, height);
  } else if (cursor) {
    const {row} = stepAt({...cursor, panel: chart}, frame), x = row ? xOf(row.start) : left + cursor.across * width;
    pen.fillRect(x, top, Math.max(row ? xOf(row.end) - x : 0, 1.5), height);
  }
}
