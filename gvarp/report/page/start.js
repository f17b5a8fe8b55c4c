// Unpacks the maps, and wires the page to them.

async function start() {
  byId('status').textContent = 'Unpacking the maps…';
  const layout = JSON.parse(new TextDecoder().decode(await unpack('layout')));
  Object.assign(scene, {
    layout,
    time: new Span(layout.columns),
    band: new Span(layout.hostOfRank.length),
    rows: arrange('ranks', layout.hostOfRank),
    palette: new Uint32Array(Uint8Array.from(layout.colours.flat()).buffer),
    longestHost: layout.hosts.reduce((most, host) => Math.max(most, host.length), 0),
  });
  for (const element of document.querySelectorAll('.map')) {
    const {category} = element.parentElement.dataset, [below, above, tags] = element.children;
    scene.maps.push({element, category, below, above, tags, cells: await unpack(category)});
  }
  // Hosts are numbered by their first rank, so a number that falls means that the ranks were dealt out in turn.
  if (layout.hostOfRank.every((host, rank, all) => !rank || host >= all[rank - 1])) byId('rows').options[1].remove();
  byId('status').textContent = '';
  byId('viewer').hidden = false;
  layout.findings.forEach((finding, index) => Object.assign(finding, {
    number: index + 1,
    element: byId(`finding-${index + 1}`),
    map: scene.maps.find(map => map.category === finding.category) ?? scene.maps[0],
    ranks: Int32Array.from(finding.ranks.flatMap(([first, last]) => Array.from({length: last - first + 1}, (_, i) => first + i))),
  }));
  render();

  layout.findings.forEach(listenToFinding);
  scene.maps.forEach(listenToPointer);
  scene.maps.forEach(listenToKeys);
  byId('rows').addEventListener('change', event => setRows(event.target.value));
  byId('reset').addEventListener('click', reset);
  byId('marked')?.addEventListener('change', () => redraw());
  addEventListener('scroll', () => scene.cursor && redraw(false));
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => redraw());
  new ResizeObserver(() => byId('viewer').clientWidth === scene.frame.fullWidth || redraw()).observe(byId('viewer'));
}

start().catch(error => {
  byId('status').textContent = `The maps cannot be drawn (${error.message}). They need an undamaged file and a browser ` +
    'from 2023 or later. The PNG files beside this one show the same.';
});
