// Unpacks the steps and the maps, and wires the page to them.

async function start() {
  byId('status').textContent = 'Unpacking the charts…';
  const layout = JSON.parse(new TextDecoder().decode(await unpack('layout')));
  Object.assign(scene, {
    layout,
    time: new Span(layout.columns),
    band: new Span(layout.hostOfRank.length),
    rows: arrange('ranks', layout.hostOfRank),
    palette: new Uint32Array(Uint8Array.from(layout.colours.flat()).buffer),
    longestHost: layout.hosts.reduce((most, host) => Math.max(most, host.length), 0),
  });
  const layers = element => ({element, below: element.children[0], above: element.children[1], tags: element.children[2]});
  document.querySelectorAll('.chart').forEach((element, index) => {
    scene.charts.push({...layers(element), rows: stepRows(layout.charts[index]), marks: layout.charts[index].marks});
  });
  for (const element of document.querySelectorAll('.map')) {
    const {category} = element.parentElement.dataset;
    scene.maps.push({...layers(element), category, cells: await unpack(category)});
  }
  // Hosts are numbered by their first rank, so a number that falls means that the ranks were dealt out in turn.
  if (layout.hostOfRank.every((host, rank, all) => !rank || host >= all[rank - 1])) byId('rows')?.options[1].remove();
  byId('status').textContent = '';
  for (const element of document.querySelectorAll('.drawn')) element.hidden = false;
  layout.findings.forEach((finding, index) => Object.assign(finding, {
    number: index + 1,
    element: byId(`finding-${index + 1}`),
    map: scene.maps.find(map => map.category === finding.category) ?? scene.maps[0],
    ranks: Int32Array.from(finding.ranks.flatMap(([first, last]) => Array.from({length: last - first + 1}, (_, i) => first + i))),
  }));
  scene.selected = layout.findings.find(finding => finding.element.open) ?? null;
  render();

  layout.findings.forEach(listenToFinding);
  panels().forEach(listenToPointer);
  panels().forEach(listenToKeys);
  listenForLeaving();
  byId('rows')?.addEventListener('change', event => setRows(event.target.value));
  byId('reset').addEventListener('click', reset);
  byId('marked')?.addEventListener('change', () => redraw());
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => redraw());
  // Paper is light, and no frame is drawn between the change of colours and the printing.
  matchMedia('print').addEventListener('change', () => {
    viewChanged = true;
    render();
  });
  const [{element}] = panels();
  new ResizeObserver(() => element.clientWidth === scene.frame.fullWidth || redraw()).observe(element);
}

start().catch(error => {
  byId('status').textContent = `The charts cannot be drawn (${error.message}). They need an undamaged file and a browser ` +
    'from 2023 or later. The PNG files of the result show the same.';
});
