// The words beside the pointer.

const PALE_CODE = 11;  // slower than 90% of full speed
const STEADY_SHARE = 0.03;  // steps that are this close to the usual one look the same

const grouped = number => number.toLocaleString('en');

function timeSpanText(firstColumn, endColumn) {
  const ms = scene.layout.columnMs;
  return `${timeText(firstColumn * ms, ms)} to ${timeText(endColumn * ms, ms)}\u00a0s`;
}

const findingsText = findings => `finding${findings.length > 1 ? 's' : ''} ${findings.slice(0, 5).map(finding => finding.number).join(', ')}`;

function stepLines(cursor) {
  const {time, row} = stepAt(cursor, scene.chartFrame), [from, to] = row ? [row.start, row.end] : [time, time];
  // Regular output lasts from its first time to its last, and is not in the usual steps between.
  const usual = row && row.mean <= (1 + STEADY_SHARE) * row.expected;
  const marks = cursor.panel.marks.filter(mark => mark.end_s > from && mark.start_s < to && !(usual && mark.kind === 'expected')).map(mark => mark.label);
  const findings = findingsDuring(scene.layout.findings, from, to);
  const when = [`At ${from.toFixed(3)}\u00a0s`, ...marks.slice(0, 3), ...findings.length ? [findingsText(findings)] : []].join(' · ');
  if (!row) return ['No step', when];
  const which = row.count > 1 ? `Steps ${grouped(row.first)} to ${grouped(row.first + row.count - 1)}` : `Step ${grouped(row.first)}`;
  return [`${which}: ${durationText(row.mean)}${row.count > 1 ? ' each' : ''}`, `The usual step takes ${durationText(row.expected)}`, when];
}

// What a pale cell meant for the job.
function costLine(category, rank, from, to) {
  const meanwhile = scene.layout.findings.filter(({start_s, end_s}) => end_s > from && start_s < to);
  const own = meanwhile.filter(finding => finding.ranks.includes(rank));
  if (own.length) return `Part of ${findingsText(own)}`;
  const links = meanwhile.filter(finding => finding.cause === 'network' && finding.category === category);
  if (links.length) return `The slow link of ${findingsText(links)} held up transfers at this time.`;
  const [chart] = scene.charts, rows = during(chart?.rows ?? [], from, to);
  const total = key => rows.reduce((sum, row) => sum + row.count * row[key], 0);
  if (rows.length && total('mean') <= (1 + STEADY_SHARE) * total('expected')) return 'It cost the job nothing: the steps took their usual time.';
  const others = findingsDuring(meanwhile, from, to);
  if (others.length) return `The job was held up by ${findingsText(others)} then, not by this.`;
  const mark = chart?.marks.find(mark => mark.kind === 'expected' && mark.end_s > from && mark.start_s < to);
  return mark ? `Healthy runs have this too: ${mark.label}.` : 'It cost the job too little to be a finding.';
}

function cellLines(cursor) {
  const {layout} = scene, {columns, rank, code, among} = cellAt(cursor);
  const others = among === 1 ? '' : code ? `, the slowest of ${among}` : `, and ${among - 1} more`;
  return [
    code ? `${101 - code}% speed` : 'No data',
    `Rank ${rank} on ${shortened(layout.hosts[layout.hostOfRank[rank]], 120)}${others}`,
    timeSpanText(...columns),
    ...code > PALE_CODE ? [costLine(cursor.panel.category, rank, ...Array.from(columns, column => column * layout.columnMs / 1000))] : [],
  ];
}

function showTip() {
  const {cursor} = scene, tip = byId('tip');
  tip.hidden = !cursor || Boolean(scene.dragged);
  if (tip.hidden) return;
  tip.textContent = (cursor.panel.rows ? stepLines(cursor) : cellLines(cursor)).join('\n');
  const frame = frameOf(cursor.panel), box = cursor.panel.element.getBoundingClientRect(), page = document.documentElement;
  const x = box.left + frame.left + cursor.across * frame.width, y = box.top + frame.top + cursor.down * frame.height;
  const beside = (at, size, room) => `${Math.max(at + 16 + size > room ? at - 16 - size : at + 16, 2)}px`;
  tip.style.left = beside(x, tip.offsetWidth, page.clientWidth);
  tip.style.top = beside(y, tip.offsetHeight, page.clientHeight);
}
